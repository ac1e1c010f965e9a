"""Makes a record, by stamping each moment with when and where it happened."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, Literal

from nanocore.record.moments import Moment, Request, ToolStart
from nanocore.record.record import M, Record

Counted = Literal["turn", "request", "tool"]


@dataclass(frozen=True)
class Place:
    session: str = ""
    turn: int = 0
    parent: int = 0


OUTSIDE = Place()

# A driver sets this in the task that works for a turn. Tasks that it starts inherit it.
here: ContextVar[Place] = ContextVar("here", default=OUTSIDE)


class Recorder:
    """Adds to `so_far`, with times from `now`.

    With a `sink` the moments go there and are not kept, so that a server can run for long.
    """

    def __init__(
        self,
        now: Callable[[], float],
        so_far: Record | None = None,
        sink: Callable[[Moment], None] | None = None,
    ) -> None:
        self._so_far = so_far = so_far or Record()
        self.moments = list(so_far.moments)
        self._now, self._sink = now, sink or self.moments.append
        self._zero = now() - max((moment.seconds for moment in self.moments), default=0)
        self.counts: dict[Counted, int] = {
            "turn": max((moment.turn for moment in self.moments), default=0),
            "request": max((moment.number for moment in so_far.of(Request)), default=0),
            "tool": max((moment.number for moment in so_far.of(ToolStart)), default=0),
        }

    @property
    def record(self) -> Record:
        return replace(self._so_far, moments=tuple(self.moments))

    def record_with(self, last: Moment) -> Record:
        """The record so far and one more moment, which is not kept."""
        return replace(self._so_far, moments=(*self.moments, self._stamp(last, Place())))

    @property
    def place(self) -> Place:
        return here.get()

    def count(self, what: Counted) -> int:
        """The next number for a turn, a request or a tool's run."""
        self.counts[what] += 1
        return self.counts[what]

    def add(self, moment: M, place: Place | None = None) -> M:
        self._sink(moment := self._stamp(moment, place or self.place))
        return moment

    def _stamp(self, moment: M, at: Place) -> M:
        seconds = round(self._now() - self._zero, 6)
        fields: dict[str, Any] = vars(moment) | vars(at) | {"seconds": seconds}
        return type(moment)(**fields)  # Quicker than `replace`.
