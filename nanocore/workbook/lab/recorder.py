"""Gathers evidence as it happens, and works out which turn each piece belongs to."""

import copy
import dataclasses
from contextvars import ContextVar
from itertools import count
from typing import Any, Literal

from nanocore.agent.turn import TRANSITIONS, TurnContext, TurnState
from nanocore.bus.events import OutboundMessage, ProgressMessage
from nanocore.bus.runtime_events import RuntimeEvent
from nanocore.log import Entry, Logger
from nanocore.log.entry import deliver
from nanocore.workbook.lab.calls import current_calls
from nanocore.workbook.lab.evidence import Lane, Moment, Outside, Turn
from nanocore.workbook.lab.simulation import SimulatedClock

# Never reset, so it still names the turn when its task announces "idle" afterwards.
_turn: ContextVar[Turn | None] = ContextVar("lab_turn", default=None)


class Recorder:
    """Outlives crashes. It is also the runtime's log destination."""

    def __init__(self, clock: SimulatedClock, logger: Logger) -> None:
        self.turns: list[Turn] = []
        self.outside = Outside()
        self.timeline: list[Moment] = []
        self.log: list[Entry] = []
        self.requests = 0
        self.sealed = False  # The scenario is over, and what follows is the lab tidying up.
        self._ids = count(1)
        self._clock = clock
        self._logger = logger

    @property
    def turn(self) -> Turn | None:
        return None if self.sealed else _turn.get()

    def new_id(self) -> str:
        return f"{next(self._ids):08d}"

    def mark(
        self,
        lane: Lane,
        text: str,
        edge: Literal["begin", "end", "crash"] | None = None,
        label: str | None = None,
    ) -> None:
        if not self.sealed:
            number = self.turn.number if self.turn else 0
            self.timeline.append(Moment(self._clock.elapsed, number, lane, text, edge, label))

    def state_began(self, ctx: TurnContext) -> None:
        if ctx.state is TurnState.RESTORE and not self.sealed:
            turn = Turn(number=len(self.turns) + 1, ctx=ctx, calls=current_calls.get() or [])
            self.turns.append(turn)
            _turn.set(turn)
        self.mark("states", ctx.state.name, "begin")

    def state_ended(self, ctx: TurnContext) -> None:
        if not (turn := self.turn):
            return
        entry = ctx.trace[-1]
        turn.snapshots[entry.state.name] = _snapshot(ctx)
        self.mark("states", f"✗ {entry.error}" if entry.error else "", "end")
        if entry.error:
            turn.outcome = "cancelled" if entry.error == "CancelledError" else "raised"
        elif TRANSITIONS.get((entry.state, entry.event)) is TurnState.DONE:
            turn.outcome = "finished"
            self.mark("states", "DONE")

    def on_event(self, event: RuntimeEvent) -> None:
        if not self.sealed:
            (self.turn or self.outside).events.append(event)
        label = f"{type(event).__name__} {getattr(event, 'status', '')}".strip()
        self.mark("events", label, label=label)

    def on_outbound(self, message: OutboundMessage | ProgressMessage) -> None:
        if self.sealed:
            return
        if isinstance(message, ProgressMessage):
            (self.turn or self.outside).outbound.append(message.progress)
        else:
            (self.turn or self.outside).outbound.append(message)
            self.mark("messages", f"← {message.content}", label="reply")

    def crash(self) -> None:
        for turn in self.turns:
            if turn.outcome == "running":
                turn.outcome = "crashed"

    def seal(self) -> None:
        self.sealed = True
        for turn in self.turns:
            if turn.outcome == "running":  # It is about to be cancelled, which would change it.
                turn.ctx = dataclasses.replace(turn.ctx, trace=list(turn.ctx.trace))
                turn.calls = list(turn.calls)

    def log_entry(self, entry: Entry) -> None:
        if self.sealed:
            return
        self.log.append(entry)
        deliver(self._logger, entry)
        match entry.event, entry.fields:
            case "nanocore.session.saved", {"records": records}:
                self.mark("files", f"session + {', '.join(records)}")
            case "nanocore.checkpoint.written", {"role": role}:
                self.mark("files", f"checkpoint + {role}")
            case "nanocore.checkpoint.cleared", _:
                self.mark("files", "checkpoint deleted")
            case "nanocore.model.retried", {"seconds": seconds} if self.turn:
                self.turn.retry_sleeps.append(seconds)

    def close(self) -> None:
        pass


def _snapshot(ctx: TurnContext) -> dict[str, Any]:
    values = {name: v.copy() if isinstance(v, list) else v for name, v in vars(ctx).items()}
    if session := copy.copy(ctx.session):
        session.records, session.history = list(session.records), list(session.history)
    return values | {"session": session}
