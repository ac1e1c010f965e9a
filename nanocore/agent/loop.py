"""The agent loop: two ways in, and one state machine that takes a message to its reply.

    RESTORE > COMPACT > COMMAND > BUILD > RUN > SAVE > RESPOND > DONE

`process_direct` is for a caller who waits for the reply. `run` serves a message bus. Both take
the session's lock and then call `_process_message`.
"""

import asyncio
import math
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from nanocore import log
from nanocore.agent.commands import Command, parse_command, run_command
from nanocore.agent.compaction import Compactor
from nanocore.agent.fitting import SUMMARY_HEADING
from nanocore.agent.goals import goal_reminder, goal_tools
from nanocore.agent.hook import AgentHook
from nanocore.agent.in_flight import TurnsInFlight, take_injection
from nanocore.agent.progress_hook import ProgressHook
from nanocore.agent.run import AgentRunSpec
from nanocore.agent.runner import MODEL_FAILED, AgentRunner
from nanocore.agent.turn import TRANSITIONS, StateTraceEntry, TurnContext, TurnProbe, TurnState
from nanocore.agent.turn_scope import turn_scope
from nanocore.bus.events import InboundMessage, OnProgress, OutboundMessage, reply_to
from nanocore.bus.queue import MessageBus
from nanocore.bus.runtime_events import RuntimeEventBus, RuntimeEventPublisher
from nanocore.clock import SYSTEM_CLOCK, Clock, ms_since, random_id
from nanocore.errors import NanocoreError
from nanocore.log.entry import LOG_FORMAT
from nanocore.messages import AssistantMessage, Message, SystemMessage, UserMessage, append_message
from nanocore.providers.base import LLMProvider
from nanocore.session.checkpoint import Checkpoint, closed
from nanocore.session.manager import SessionManager
from nanocore.session.records import SessionError
from nanocore.session.recovery import recover
from nanocore.session.session import Session
from nanocore.session.window import HistoryWindow, whole_history
from nanocore.settings import Settings
from nanocore.tools.base import Tool
from nanocore.tools.files import file_tools
from nanocore.tools.registry import ToolRegistry

if TYPE_CHECKING:
    from nanocore.config import Config

NEW_WAITS_S = 1.0


class AgentLoop:
    """The runtime. Every part is an argument, so that any one of them can be swapped.

    Without `tools` it has the file and goal tools. Without `logger`, entries go to whichever
    destination the caller has installed.
    """

    def __init__(
        self,
        provider: LLMProvider,
        workspace: Path,
        *,
        model: str = "model-a",
        settings: Settings | None = None,
        tools: Iterable[Tool] | None = None,
        sessions: SessionManager | None = None,
        window: HistoryWindow | None = None,
        hooks: Iterable[AgentHook] = (),
        probes: Iterable[TurnProbe] = (),
        bus: MessageBus | None = None,
        logger: log.Logger | None = None,
        clock: Clock = SYSTEM_CLOCK,
        new_id: Callable[[], str] = random_id,
    ) -> None:
        self.workspace = workspace
        self.model = model
        self.settings = settings or Settings()
        self.sessions = sessions or SessionManager(workspace, clock)
        self.bus = bus or MessageBus()
        self.runtime_events = RuntimeEventBus()
        self.publisher = RuntimeEventPublisher(self.runtime_events)
        if tools is None:
            tools = [*file_tools(workspace), *goal_tools(self.sessions, self.publisher)]
        self.tools = ToolRegistry(tools)
        self._window = window or whole_history
        self._hooks, self._probes = list(hooks), list(probes)
        self._logger, self._clock, self._new_id = logger, clock, new_id
        self._runner = AgentRunner(provider, clock)
        budget = self.settings.compact_after_tokens
        limit = math.inf if window else self.settings.compact_after_messages
        self._compactor = Compactor(provider, self.sessions, budget, clock, limit)
        self._in_flight = TurnsInFlight(self.bus)
        self._session_locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    @classmethod
    def from_config(cls, config: "Config", workspace: Path, **parts: Any) -> Self:
        """Build the runtime that a config describes. `parts` go on to the constructor."""
        settings = Settings(
            max_iterations=config.max_iterations,
            max_tool_result_chars=config.max_tool_result_chars,
            compact_after_tokens=config.context_window_tokens // 2,
        )
        parts = {"model": config.model, "settings": settings, **parts}
        agent = cls(config.make_provider(), workspace, **parts)
        for tool in config.make_tools(workspace):
            agent.tools.register(tool)
        with agent._logging():
            names = agent.tools.names
            report = f"Registered {len(names)} tools: {', '.join(names)}"
            log.info("nanocore.runtime.started", report, tools=names, log_format=LOG_FORMAT)
        return agent

    async def switch_model(self, model: str) -> None:
        """Use another model. A run that has begun keeps the one it began with."""
        self.model = model
        with self._logging():
            log.info("nanocore.model.switched", f"The model is now {model}", model=model)
            await self.publisher.model_changed(model)

    async def close(self) -> None:
        """Stop the turns that the bus started, and put every session safely on disk."""
        with self._logging():
            await self._in_flight.stop_all()
            count = self.sessions.flush()
            log.info("nanocore.runtime.stopped", f"Shutdown: flushed {count} session(s)")

    # The direct way in

    async def process_direct(
        self,
        content: str,
        session_key: str = "cli:direct",
        *,
        stream: bool = False,
        on_progress: OnProgress | None = None,
    ) -> OutboundMessage:
        """Run one turn and return its reply. If a state raises, so does this."""
        msg = InboundMessage("cli", "user", "direct", content, stream, session_key)
        ctx = TurnContext(msg, self._new_id(), on_progress)
        with self._logging():
            async with self._session_locks[session_key]:
                try:
                    return await self._process_message(ctx)
                finally:
                    await self.publisher.run_status_changed(session_key, "idle")

    # The way in from the bus

    async def run(self) -> None:
        """Serve the bus until cancelled, and then shut down cleanly."""
        try:
            while True:
                msg = await self.bus.consume_inbound()
                with self._logging():
                    await self._route(msg)
        finally:
            await self.close()

    async def _route(self, msg: InboundMessage) -> None:
        """Never waits for a turn or a command, or every other chat would wait too."""
        command = parse_command(msg.content)
        busy = msg.session_key in self._in_flight
        if self._in_flight.hold(msg):
            return
        if command and (command.urgent or busy):
            with log.with_context("nanocore.session.key", msg.session_key):
                await self._in_flight.start_command(msg, self._answer_at_once(command, msg))
        elif busy:
            self._in_flight.inject(msg)
        else:
            ctx = TurnContext(msg, self._new_id(), partial(self.bus.publish_progress, msg))
            await self._in_flight.start(ctx, self._dispatch(ctx))

    async def _answer_at_once(self, command: Command, msg: InboundMessage) -> OutboundMessage:
        """Answer a command outside any turn: it has no trace, and is not stored."""
        key = msg.session_key
        try:
            if command.name == "/stop" and await self._in_flight.stop(key):
                return reply_to(msg, "Stopped.")
            if command.name == "/new":
                await self._in_flight.stop(key)
                # A direct turn or another process may have the session, and keep it for long.
                patience = asyncio.timeout(NEW_WAITS_S)
                async with patience, self._session_locks[key], self.sessions.lock(key):
                    self._recover(session := self.sessions.get_or_create(key))
                    return reply_to(msg, await run_command(command, self, session))
            return reply_to(msg, await run_command(command, self, self.sessions.get_or_create(key)))
        except TimeoutError:
            return reply_to(msg, "This conversation is in use elsewhere. Try again.", failed=True)
        except Exception as failure:
            return _apology(msg, failure)

    async def _dispatch(self, ctx: TurnContext) -> None:
        """One bus turn. Nobody awaits it, so whatever happens is told through the bus."""
        async with self._session_locks[ctx.session_key]:
            try:
                try:
                    reply = await self._process_message(ctx)
                except Exception as failure:
                    reply = _apology(ctx.msg, failure)
                await self.bus.publish_outbound(reply)
                await self.publisher.turn_completed(ctx.session_key, ctx.latency_ms)
            finally:
                await self.publisher.run_status_changed(ctx.session_key, "idle")

    # The core

    async def _process_message(self, ctx: TurnContext) -> OutboundMessage:
        """Walk the states until DONE, which has no handler: it is where the loop ends."""
        ctx.started = self._clock.monotonic()
        with turn_scope(ctx, self._clock):
            # Our caller's lock keeps out this process's other turns; this one, other processes.
            async with self.sessions.lock(ctx.session_key):
                try:
                    while ctx.state is not TurnState.DONE:
                        event = await self._run_state(ctx)
                        ctx.state = TRANSITIONS[ctx.state, event]
                except asyncio.CancelledError:
                    with suppress(SessionError):  # The checkpoint stays, so RESTORE tries again.
                        self._keep_finished_work(ctx)
                    raise
        assert ctx.outbound is not None, "both ways to DONE set a reply"
        return ctx.outbound

    async def _run_state(self, ctx: TurnContext) -> str:
        """Call the current state's handler, and add to the trace however it ends."""
        handler: Callable[..., Awaitable[str]] = getattr(self, f"_state_{ctx.state.name.lower()}")
        started, event, error = self._clock.monotonic(), "", None
        try:
            for probe in self._probes:
                await probe.before_state(ctx)
            event = await handler(ctx)
        except BaseException as failure:  # Cancellation is no Exception.
            error = type(failure).__name__
            raise
        finally:
            entry = StateTraceEntry(ctx.state, ms_since(self._clock, started), event, error)
            ctx.trace.append(entry)
            log.log_fields("nanocore.state.finished", vars(entry) | {"state": ctx.state.name})
            for probe in self._probes:
                probe.after_state(ctx)
        return event

    async def _state_restore(self, ctx: TurnContext) -> str:
        """Load the session, and close whatever an unfinished turn left open."""
        await self.publisher.session_turn_started(ctx.session_key)
        ctx.session = self.sessions.get_or_create(ctx.session_key)
        self._recover(ctx.session)
        return "ok"

    async def _state_compact(self, ctx: TurnContext) -> str:
        """Summarise the oldest turns if the history is over its budget."""
        # A command should never wait for the model.
        if self._compactor.is_due(ctx.restored_session) and not parse_command(ctx.msg.content):
            self._keep_question(ctx)
            await self.publisher.run_status_changed(ctx.session_key, "running")
            ctx.usage += await self._compactor.compact(ctx.restored_session, self.model)
            ctx.summary_failed = self._compactor.is_due(ctx.restored_session)
        return "ok"

    async def _state_command(self, ctx: TurnContext) -> str:
        """Answer a known command here and now. Anything else goes on to the model."""
        command = parse_command(ctx.msg.content)
        if command is None:
            return "dispatch"
        answer = await run_command(command, self, ctx.restored_session)
        if command.name != "/new":
            exchange = (UserMessage(ctx.msg.content), AssistantMessage(answer))
            self.sessions.save(ctx.restored_session, exchange, command=True)
        ctx.outbound = reply_to(ctx.msg, answer)
        return "shortcut"

    async def _state_build(self, ctx: TurnContext) -> str:
        """Assemble the model's input, and store the question before anything slow can fail."""
        session = ctx.restored_session
        ctx.history = self._window(session.history)
        ctx.initial_messages = self._initial_messages(ctx, ctx.history)
        self._keep_question(ctx)
        self.sessions.save(session, [UserMessage(ctx.msg.content)])
        return "ok"

    async def _state_run(self, ctx: TurnContext) -> str:
        """Let the runner go back and forth between the model and the tools."""
        await self.publisher.run_status_changed(ctx.session_key, "running")
        result = await self._runner.run(self._run_spec(ctx))
        ctx.all_messages, ctx.new_messages = result.messages, result.new_messages
        ctx.final_content, ctx.stop_reason = result.final_content, result.stop_reason
        ctx.tools_used, ctx.streamed = result.tools_used, result.streamed
        ctx.usage += result.usage
        return "ok"

    async def _state_save(self, ctx: TurnContext) -> str:
        """Store the turn. This comes before RESPOND, so a reply that was sent is never lost."""
        session = ctx.restored_session
        ctx.latency_ms = round(ms_since(self._clock, ctx.started))
        self.sessions.save(session, ctx.new_messages, latency_ms=ctx.latency_ms)
        Checkpoint(session).clear()
        session.last_usage = ctx.usage
        return "ok"

    async def _state_respond(self, ctx: TurnContext) -> str:
        """Address the reply. Sending it is left to the way in."""
        failed = ctx.stop_reason in ("error", "empty_final_response")
        ctx.outbound = reply_to(ctx.msg, ctx.final_content or "", ctx.streamed, failed)
        return "ok"

    # What the states lean on

    def _recover(self, session: Session) -> None:
        recover(self.sessions, session)

    def _keep_question(self, ctx: TurnContext) -> None:
        if not ctx.question_kept:
            Checkpoint(ctx.restored_session).begin(UserMessage(ctx.msg.content))
            ctx.question_kept = True

    def _initial_messages(self, ctx: TurnContext, history: list[Message]) -> list[Message]:
        prompt = self.settings.system_prompt
        if summary := ctx.restored_session.summary:
            prompt += SUMMARY_HEADING + summary
        messages = [SystemMessage(prompt), *history]
        append_message(messages, UserMessage(ctx.msg.content))
        return messages

    async def _make_room(self, ctx: TurnContext) -> list[Message] | None:
        """The model's real limit is unknown, so summarise all that came before the question."""
        session = ctx.restored_session
        earlier = len(session.history) - 1
        if not ctx.summary_failed:  # It would be the same request again.
            ctx.usage += await self._compactor.compact(session, self.model, earlier)
        if len(session.history) - 1 == earlier:
            return None
        ctx.history = self._window(session.history[:-1])
        return self._initial_messages(ctx, ctx.history)

    def _run_spec(self, ctx: TurnContext) -> AgentRunSpec:
        session, msg = ctx.restored_session, ctx.msg
        failed_turns = [message.content for message in ctx.history].count(MODEL_FAILED)
        return AgentRunSpec(
            ctx.initial_messages,
            self.tools,
            self.model,
            self.settings,
            hooks=[ProgressHook(ctx.on_progress), *self._hooks] if ctx.on_progress else self._hooks,
            streaming=msg.wants_stream,
            session_key=ctx.session_key,
            workspace=self.workspace,
            checkpoint=Checkpoint(session).add,
            take_injection=lambda: take_injection(ctx.pending),
            goal_reminder=lambda: goal_reminder(session),
            deliver=lambda text: self.bus.publish_outbound(reply_to(msg, text, msg.wants_stream)),
            make_room=lambda: self._make_room(ctx),
            keeps_failing=failed_turns > 1 and self._window is whole_history,
        )

    def _keep_finished_work(self, ctx: TurnContext) -> None:
        """Store what a stopped turn had, and what was waiting to join it."""
        if ctx.session and ctx.question_kept:
            if (checkpoint := Checkpoint(ctx.session)).exists():
                # A stored question with nothing after it can wait for the next RESTORE.
                can_wait = ctx.state is TurnState.RUN and len(checkpoint.read()[1]) == 1
                if ctx.pending or not can_wait:
                    self._recover(ctx.session)
            if ctx.pending:
                unanswered = closed([UserMessage(msg.content) for msg in ctx.pending])
                self.sessions.save(ctx.session, unanswered)
                ctx.pending.clear()

    def _logging(self) -> AbstractContextManager[None]:
        return log.with_logger(self._logger, self._clock) if self._logger else nullcontext()


def _apology(msg: InboundMessage, failure: Exception) -> OutboundMessage:
    reason = str(failure) if isinstance(failure, NanocoreError) else type(failure).__name__
    return reply_to(msg, f"Sorry, that failed: {reason}", failed=True)
