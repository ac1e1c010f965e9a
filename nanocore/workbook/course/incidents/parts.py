"""The faulty parts. Reading this spoils the cases.

Each is swapped into the real runtime, and its docstring is what a learner is told afterwards.
"""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from nanocore.agent.commands import Command
from nanocore.agent.hook import AgentHook, HookContext
from nanocore.agent.loop import AgentLoop, _apology
from nanocore.agent.run import AgentRunSpec
from nanocore.agent.turn import TurnContext
from nanocore.agent.turn_scope import current_turn
from nanocore.bus.events import InboundMessage, OutboundMessage
from nanocore.messages import AssistantMessage, Message, SystemMessage, UserMessage
from nanocore.pairing import INTERRUPTED_RESULT
from nanocore.providers.base import (
    LLMProvider,
    LLMRequest,
    LLMResponse,
    OnDelta,
    ProviderError,
    Usage,
)
from nanocore.providers.retry import chat_with_retry
from nanocore.session.checkpoint import Checkpoint
from nanocore.session.manager import SessionManager
from nanocore.session.records import DamagedLine
from nanocore.session.session import Session
from nanocore.session.window import RecentMessages
from nanocore.tools.files import ReadFileTool
from nanocore.workbook.lab.inside.runtime import Parts


def swapped_in(part: Any) -> Parts:
    """The arguments of `lab.run` that put a part in its place."""
    if issubclass(part, AgentHook):
        return {"hooks": [part()]}
    if issubclass(part, ReadFileTool):
        return {"tools": lambda workspace: [part(workspace)]}
    return {"sessions": part} if issubclass(part, SessionManager) else {"agent": part}


class Unrepaired(AgentLoop):
    """Sends the history as it is stored. nanocore's own window would mend it, and hide a fault."""

    def __init__(self, *arguments: Any, **parts: Any) -> None:
        super().__init__(*arguments, **parts)
        self._window = list


class Adapter(AgentLoop):
    """Has a layer of its own, `chat`, between the runner and the provider."""

    def __init__(self, provider: LLMProvider, workspace: Path, **parts: Any) -> None:
        super().__init__(self, workspace, **parts)
        self.provider = provider

    async def chat(self, request: LLMRequest, on_delta: OnDelta | None = None) -> LLMResponse:
        raise NotImplementedError


# Level 1


class NullReply(Unrepaired):
    """When the model gives no answer, its empty reply is stored. Every later request replays it."""

    async def _state_save(self, ctx: TurnContext) -> str:
        if ctx.stop_reason == "empty_final_response":
            ctx.new_messages[-1] = AssistantMessage("")
        return await super()._state_save(ctx)


class GlobalUsage(AgentLoop):
    """The last turn's usage is kept on the loop, which all chats share."""

    last_usage: Usage | None = None

    async def _state_save(self, ctx: TurnContext) -> str:
        self.last_usage = ctx.usage
        return await super()._state_save(ctx)

    async def _state_command(self, ctx: TurnContext) -> str:
        ctx.restored_session.last_usage = self.last_usage
        return await super()._state_command(ctx)

    async def _answer_at_once(self, command: Command, msg: InboundMessage) -> OutboundMessage:
        self.sessions.get_or_create(msg.session_key).last_usage = self.last_usage
        return await super()._answer_at_once(command, msg)


class RunningTotals(AgentHook):
    """A running total is added up as if it were one request's share, so early ones count again."""

    async def before_iteration(self, context: HookContext) -> None:
        context.usage += context.usage


class RetryWrapsSave(Adapter):
    """After an empty reply the turn starts over, from before the question was stored."""

    async def chat(self, request: LLMRequest, on_delta: OnDelta | None = None) -> LLMResponse:
        response = await self.provider.chat(request, on_delta)
        if not response.content and not response.tool_calls:
            ctx = current_turn.get()
            self.sessions.save(ctx.restored_session, [UserMessage(ctx.msg.content)])
        return response


class NeverIdle(AgentLoop):
    """`idle` is not in a `finally`, so a screen never hears that a stopped turn is over."""

    async def _dispatch(self, ctx: TurnContext) -> None:
        async with self._session_locks[ctx.session_key]:
            try:
                reply = await self._process_message(ctx)
            except Exception as failure:
                reply = _apology(ctx.msg, failure)
            await self.bus.publish_outbound(reply)
            await self.publisher.turn_completed(ctx.session_key, ctx.latency_ms)
            await self.publisher.run_status_changed(ctx.session_key, "idle")


class MergedCalls(Adapter):
    """Streamed calls are put together by index alone, and this server gives them all index 0."""

    async def chat(self, request: LLMRequest, on_delta: OnDelta | None = None) -> LLMResponse:
        response = await self.provider.chat(request, on_delta)
        by_index = {0 if on_delta else n: call for n, call in enumerate(response.tool_calls)}
        return replace(response, tool_calls=tuple(by_index.values()))


class StrictEncoding(SessionManager):
    """Half an emoji has no UTF-8 form. It stays in the checkpoint, so RESTORE fails on it too."""

    def save(self, session: Session, messages: Sequence[Message], **options: Any) -> None:
        for message in messages:
            message.content.encode("utf-8")
        super().save(session, messages, **options)


# Level 2


class CutAnywhere(Unrepaired):
    """All but the last two messages are summarised, even if that parts a result from its call."""

    async def _state_compact(self, ctx: TurnContext) -> str:
        session = ctx.restored_session
        if self._compactor.is_due(session):
            count = max(len(session.history) - 2, 0)
            ctx.usage += await self._compactor.compact(session, self.model, count)
        return "ok"


class OffByOne(AgentLoop):
    """New messages are found by counting the old. A question that joins the last is one fewer."""

    async def _state_save(self, ctx: TurnContext) -> str:
        old = 1 + len(ctx.history) + 1  # The system prompt, the history and the question.
        ctx.new_messages = ctx.all_messages[old:] or ctx.new_messages
        return await super()._state_save(ctx)


class SummaryInBuild(AgentLoop):
    """BUILD waits for the summary, so the trace blames a state that should take no time."""

    async def _state_compact(self, ctx: TurnContext) -> str:
        return "ok"

    async def _state_build(self, ctx: TurnContext) -> str:
        await super()._state_compact(ctx)
        return await super()._state_build(ctx)


class SameFile(SessionManager):
    """Punctuation in a key becomes `_` before the file is named, so two keys can share one."""

    def path(self, key: str) -> Path:
        return super().path(re.sub(r"\W", "_", key))


class LostReasoning(SessionManager):
    """A reply is built afresh to be stored, and loses the field that nobody thought of."""

    def save(self, session: Session, messages: Sequence[Message], **options: Any) -> None:
        tidied = [
            AssistantMessage(m.content, m.tool_calls) if isinstance(m, AssistantMessage) else m
            for m in messages
        ]
        super().save(session, tidied, **options)


class RetriesToo(Adapter):
    """The adapter retries, and so does the runner above it: four attempts become sixteen."""

    async def chat(self, request: LLMRequest, on_delta: OnDelta | None = None) -> LLMResponse:
        return await chat_with_retry(self.provider, request, on_delta, clock=self._clock)


class ReadsTheWording(Adapter):
    """An error counts as the server's own if "500" is anywhere in its text, as in 15000."""

    async def chat(self, request: LLMRequest, on_delta: OnDelta | None = None) -> LLMResponse:
        try:
            return await self.provider.chat(request, on_delta)
        except ProviderError as error:
            if "500" in str(error):
                raise ProviderError(str(error), 500) from error
            raise


class AllOrNothing(SessionManager):
    """One damaged line fails the whole load, and the session starts again over the old file."""

    def get_or_create(self, key: str) -> Session:
        session = super().get_or_create(key)
        if any(isinstance(record, DamagedLine) for record in session.records):
            session.path.unlink()
        return super().get_or_create(key)


class ClockOnTop(AgentLoop):
    """The hour stands at the top of the prompt. When it changes, no cached prefix fits any more."""

    def _initial_messages(self, ctx: TurnContext, history: list[Message]) -> list[Message]:
        system, *rest = super()._initial_messages(ctx, history)
        hour = int(self._clock.now() // 3600 % 24)
        return [SystemMessage(f"It is past {hour:02}:00 UTC. {system.content}"), *rest]


class SlidingWindow(AgentLoop):
    """Only the last ten messages are sent. Past that, each turn drops one and starts anew."""

    def __init__(self, *arguments: Any, **parts: Any) -> None:
        super().__init__(*arguments, **parts)
        self._window = RecentMessages(10)


# Level 3


class LastRoundOnly(AgentLoop):
    """Each round of calls takes the last one's place in the checkpoint."""

    def _run_spec(self, ctx: TurnContext) -> AgentRunSpec:
        checkpoint = Checkpoint(ctx.restored_session)

        def keep(message: Message) -> None:
            if isinstance(message, AssistantMessage) and message.tool_calls:
                header_and_question = checkpoint.path.read_bytes().splitlines(keepends=True)[:2]
                checkpoint.path.write_bytes(b"".join(header_and_question))
            checkpoint.add(message)

        return replace(super()._run_spec(ctx), checkpoint=keep)


class LateQuestion(AgentLoop):
    """The question is stored only with its answer, so a turn that never gets one loses it."""

    async def _state_build(self, ctx: TurnContext) -> str:
        ctx.history = self._window(ctx.restored_session.history)
        ctx.initial_messages = self._initial_messages(ctx, ctx.history)
        ctx.question_kept = True
        return "ok"

    async def _state_save(self, ctx: TurnContext) -> str:
        ctx.new_messages.insert(0, UserMessage(ctx.msg.content))
        return await super()._state_save(ctx)


class NoLock(AgentLoop):
    """The direct way in makes a lock of its own, and so waits for no turn that is running."""

    async def process_direct(
        self, content: str, session_key: str = "cli:direct", **options: Any
    ) -> OutboundMessage:
        self._session_locks[session_key] = asyncio.Lock()
        return await super().process_direct(content, session_key, **options)


class SharedSession(AgentLoop):
    """The turn's session sits on the loop. A turn that overtakes another changes it for both."""

    async def _state_build(self, ctx: TurnContext) -> str:
        self.session = ctx.session
        return await super()._state_build(ctx)

    async def _state_save(self, ctx: TurnContext) -> str:
        ctx.session = self.session
        return await super()._state_save(ctx)


class CancelIsNoException(Unrepaired):
    """Open calls are closed after an exception, but not after a cancellation, which is none."""

    def _keep_finished_work(self, ctx: TurnContext) -> None:
        if ctx.session and (checkpoint := Checkpoint(ctx.session)).exists():
            done = [m for m in checkpoint.unsaved() if m.content != INTERRUPTED_RESULT]
            self.sessions.save(ctx.session, done)
            checkpoint.clear()
        super()._keep_finished_work(ctx)


class CallLeftOpen(Unrepaired):
    """RESTORE stores the call of a tool that the crash cut short, and no result for it."""

    async def _state_restore(self, ctx: TurnContext) -> str:
        session = self.sessions.get_or_create(ctx.session_key)
        if (checkpoint := Checkpoint(session)).exists():
            found = [m for m in checkpoint.unsaved() if m.content != INTERRUPTED_RESULT]
            self.sessions.save(session, found)
            checkpoint.clear()
        return await super()._state_restore(ctx)


class PrefixCheck(ReadFileTool):
    """Paths are compared as text, and a neighbour's name can begin with the workspace's."""

    async def execute(self, path: str, offset: int = 0) -> str:
        target = (self._workspace / path).resolve()
        if str(target).startswith(str(self._workspace.resolve())) and target.is_file():
            return target.read_text(encoding="utf-8", errors="replace")[offset:]
        return await super().execute(path, offset)
