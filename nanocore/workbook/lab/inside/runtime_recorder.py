"""Turns what a nanocore runtime does into moments, each under the turn that it belongs to."""

from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from nanocore.agent.loop import AgentLoop
from nanocore.agent.turn import TRANSITIONS, TurnContext, TurnProbe, TurnState
from nanocore.bus.events import InboundMessage, OutboundMessage, ProgressMessage
from nanocore.bus.queue import MessageBus
from nanocore.bus.runtime_events import RuntimeEvent
from nanocore.log import Entry
from nanocore.record import (
    Event,
    Place,
    Received,
    Recorder,
    Sent,
    StateEnd,
    StateStart,
    Write,
)


@dataclass
class _Turn:
    ctx: TurnContext
    place: Place
    outer: "_Turn | None"
    running: bool = True


# Never reset, so it still names a turn when its task sends the reply and announces "idle".
_latest: ContextVar[_Turn | None] = ContextVar("latest_turn", default=None)


def _turns() -> Iterator[_Turn]:
    """This task's latest turn, and then those inside which it was started."""
    turn = _latest.get()
    while turn:
        yield turn
        turn = turn.outer


def _running() -> _Turn | None:
    turn = _latest.get()
    while turn and not turn.running:
        turn = turn.outer
    return turn


class RuntimeRecorder(Recorder, TurnProbe):
    """A runtime takes it as a probe and as a log destination, and its bus from `bus()`."""

    @property
    def place(self) -> Place:
        turn = _running() or _latest.get()
        return turn.place if turn else Place()

    def place_in(self, session: str) -> Place:
        """A turn that has just ended inside another still has its last words to say."""
        return next((t.place for t in _turns() if t.place.session == session), self.place)

    def bus(self) -> MessageBus:
        return _WatchedBus(self)

    def attach(self, agent: AgentLoop) -> None:
        """Follow its events, and each direct call, whoever makes it."""
        agent.runtime_events.subscribe(self.on_event)
        process_direct = agent.process_direct

        async def watched(content: str, session_key: str = "cli:direct", **options: Any) -> Any:
            outer, before = _running(), _latest.get()
            self.add(Received(content), Place(session_key, 0, outer.place.turn if outer else 0))
            try:
                reply = await process_direct(content, session_key, **options)
            except Exception as failure:
                if _latest.get() is not before:
                    self.on_return(failure, self.place_in(session_key))
                raise
            self.on_return(reply, self.place_in(session_key))
            return reply

        agent.process_direct = watched  # type: ignore[method-assign]

    async def before_state(self, ctx: TurnContext) -> None:
        if ctx.state is TurnState.RESTORE:
            outer = _running()
            place = Place(ctx.session_key, self.count("turn"), outer.place.turn if outer else 0)
            _latest.set(_Turn(ctx, place, outer))
            self.on_turn(ctx, place)
        self.add(StateStart(ctx.state.name))

    def after_state(self, ctx: TurnContext) -> None:
        if turn := next((turn for turn in _turns() if turn.ctx is ctx), None):
            _latest.set(turn)
            entry = ctx.trace[-1]
            last = TRANSITIONS.get((entry.state, entry.event)) is TurnState.DONE
            self.add(StateEnd(entry.state.name, entry.event, entry.error, entry.duration_ms, last))
            turn.running = not (last or entry.error)

    def on_turn(self, ctx: TurnContext, place: Place) -> None:
        """A turn begins."""

    def on_return(self, result: OutboundMessage | Exception, place: Place) -> None:
        if isinstance(result, Exception):
            self.add(Sent(f"raises {result!r}", failed=True), place)
        else:
            self.add(Sent(result.content, result.failed), place)

    def on_outbound(self, message: OutboundMessage | ProgressMessage) -> None:
        if isinstance(message, OutboundMessage):
            self.add(Sent(message.content, message.failed, on_bus=True))

    def on_event(self, event: RuntimeEvent) -> Place:
        fields = dict(vars(event))
        place = self.place_in(fields.pop("session_key", ""))
        self.add(Event(type(event).__name__, fields), place)
        return place

    def log_entry(self, entry: Entry) -> None:
        match entry.event, entry.fields:
            case "nanocore.session.saved", {"records": records}:
                self.add(Write("session", tuple(records)))
            case "nanocore.checkpoint.written", {"role": role}:
                self.add(Write("checkpoint", (role,)))
            case "nanocore.checkpoint.cleared", _:
                self.add(Write("checkpoint"))

    def close(self) -> None:
        pass


class _WatchedBus(MessageBus):
    def __init__(self, recorder: RuntimeRecorder) -> None:
        super().__init__()
        self._recorder = recorder

    async def publish_inbound(self, message: InboundMessage) -> None:
        place = Place(message.session_key, 0, self._recorder.place.turn)
        self._recorder.add(Received(message.content, on_bus=True), place)
        await super().publish_inbound(message)

    async def publish_outbound(self, message: OutboundMessage | ProgressMessage) -> None:
        self._recorder.on_outbound(message)
        await super().publish_outbound(message)
