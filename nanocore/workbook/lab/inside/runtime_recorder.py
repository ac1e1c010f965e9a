"""Turns what a nanocore runtime does into moments, each under the turn that it belongs to."""

from contextvars import ContextVar
from dataclasses import dataclass
from itertools import dropwhile
from typing import Any

from nanocore import record
from nanocore.agent.loop import AgentLoop
from nanocore.agent.turn import TRANSITIONS, TurnContext, TurnProbe, TurnState
from nanocore.bus.events import InboundMessage, OutboundMessage, ProgressMessage
from nanocore.bus.queue import MessageBus
from nanocore.bus.runtime_events import RuntimeEvent
from nanocore.log import Entry
from nanocore.record import Place, Recorder


@dataclass
class _Turn:
    ctx: TurnContext
    place: Place
    running: bool = True


# This task's latest turn, and then those inside which it was started. It is never reset, so it
# still names a turn when its task sends the reply and announces "idle".
_turns: ContextVar[tuple[_Turn, ...]] = ContextVar("turns", default=())


def _running() -> list[_Turn]:
    return [turn for turn in _turns.get() if turn.running]


def _parent() -> int:
    """The number of the turn inside which a new one would start, or 0."""
    return next((turn.place.turn for turn in _running()), 0)


class RuntimeRecorder(Recorder, TurnProbe):
    """A runtime takes it as a probe and as a log destination, and its bus from `bus()`."""

    @property
    def place(self) -> Place:
        turns = _running() or _turns.get()
        return turns[0].place if turns else Place()

    def place_in(self, session: str) -> Place:
        """A turn that has just ended inside another still has its last words to say."""
        return next((t.place for t in _turns.get() if t.place.session == session), self.place)

    def bus(self) -> MessageBus:
        return _WatchedBus(self)

    def attach(self, agent: AgentLoop) -> None:
        """Follow its events, and each direct call, whoever makes it."""
        agent.runtime_events.subscribe(self.on_event)
        process_direct = agent.process_direct

        async def watched(content: str, session_key: str = "cli:direct", **options: Any) -> Any:
            before = _turns.get()
            self.add(record.Received(content), Place(session_key, 0, _parent()))
            try:
                reply = await process_direct(content, session_key, **options)
            except Exception as failure:
                if _turns.get() is not before:
                    self.on_return(failure, self.place_in(session_key))
                raise
            self.on_return(reply, self.place_in(session_key))
            return reply

        agent.process_direct = watched  # type: ignore[method-assign]

    async def before_state(self, ctx: TurnContext) -> None:
        if ctx.state is TurnState.RESTORE:
            place = Place(ctx.session_key, self.count("turn"), _parent())
            _turns.set((_Turn(ctx, place), *_running()))
            self.on_turn(ctx, place)
        self.add(record.StateStart(ctx.state.name))

    def after_state(self, ctx: TurnContext) -> None:
        if turns := tuple(dropwhile(lambda turn: turn.ctx is not ctx, _turns.get())):
            _turns.set(turns)  # Any turns that were started inside this state are over.
            end = ctx.trace[-1]
            last = TRANSITIONS.get((end.state, end.event)) is TurnState.DONE
            self.add(record.StateEnd(end.state.name, end.event, end.error, end.duration_ms, last))
            turns[0].running = not (last or end.error)

    def on_turn(self, ctx: TurnContext, place: Place) -> None:
        """A turn begins."""

    def on_return(self, result: OutboundMessage | Exception, place: Place) -> None:
        if isinstance(result, Exception):
            self.add(record.Sent(f"raises {result!r}", failed=True), place)
        else:
            self.add(record.Sent(result.content, result.failed), place)

    def on_outbound(self, message: OutboundMessage | ProgressMessage) -> None:
        if isinstance(message, OutboundMessage):
            self.add(record.Sent(message.content, message.failed, on_bus=True))

    def on_event(self, event: RuntimeEvent) -> Place:
        fields = dict(vars(event))
        place = self.place_in(fields.pop("session_key", ""))
        self.add(record.Event(type(event).__name__, fields), place)
        return place

    def log_entry(self, entry: Entry) -> None:
        match entry.event, entry.fields:
            case "nanocore.session.saved", {"records": records}:
                self.add(record.Write("session", tuple(records)))
            case "nanocore.checkpoint.written", {"role": role}:
                self.add(record.Write("checkpoint", (role,)))
            case "nanocore.checkpoint.cleared", _:
                self.add(record.Write("checkpoint"))

    def close(self) -> None:
        pass


class _WatchedBus(MessageBus):
    def __init__(self, recorder: RuntimeRecorder) -> None:
        super().__init__()
        self._recorder = recorder

    async def publish_inbound(self, message: InboundMessage) -> None:
        place = Place(message.session_key, 0, self._recorder.place.turn)
        self._recorder.add(record.Received(message.content, on_bus=True), place)
        await super().publish_inbound(message)

    async def publish_outbound(self, message: OutboundMessage | ProgressMessage) -> None:
        self._recorder.on_outbound(message)
        await super().publish_outbound(message)
