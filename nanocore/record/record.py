"""A run, as its moments in order."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Literal, Protocol, TypeVar

from nanocore.messages import Json
from nanocore.record.disk import Disk
from nanocore.record.moments import Crashed, Files, Moment, Outcome, Sent, StateEnd

M = TypeVar("M", bound=Moment)
Time = Literal["simulated", "real", "unknown"]


@dataclass(frozen=True, repr=False)
class Record:
    moments: tuple[Moment, ...] = ()
    time: Time = "simulated"
    name: str = ""
    description: str = ""
    settings: Json = field(default_factory=dict)  # The agent's limits, if the driver knows them.

    def __repr__(self) -> str:
        return f"<Record of {len(self.moments)} moment(s)>"

    @property
    def record(self) -> "Record":
        return self

    @property
    def disk(self) -> Disk:
        """The files at the end, if the driver could see them."""
        return next((files.disk for files in reversed(self.of(Files))), Disk())

    @property
    def turns(self) -> dict[int, "Record"]:
        """Each turn's own moments, by its number. A crash belongs to every turn that it cut."""
        parts, running = defaultdict[int, list[Moment]](list), set[int]()
        for moment in self.moments:
            if isinstance(moment, Crashed):
                while running:
                    parts[running.pop()].append(moment)
            elif moment.turn:
                if moment.turn not in parts:
                    running.add(moment.turn)
                if _outcome(moment) != "running":
                    running.discard(moment.turn)
                parts[moment.turn].append(moment)
        return {number: replace(self, moments=tuple(parts[number])) for number in sorted(parts)}

    @property
    def outcome(self) -> Outcome:
        """How it ended, if this is the record of one turn."""
        return next((end for end in map(_outcome, self.moments) if end != "running"), "running")

    def of(self, kind: type[M]) -> list[M]:
        """The moments of one kind."""
        return [moment for moment in self.moments if isinstance(moment, kind)]

    def number_of(self, moment: Moment) -> int:
        """From 1, as a timeline counts. Two moments can be equal, so this goes by identity."""
        return next(number for number, other in enumerate(self.moments, 1) if other is moment)


class Recorded(Protocol):
    """What a view takes: a record, or something that has one, such as the lab's evidence."""

    @property
    def record(self) -> Record: ...


def _outcome(moment: Moment) -> Outcome:
    match moment:
        case StateEnd():
            return moment.outcome
        case Sent(on_bus=False):  # On a bus, a turn can reply and go on.
            return "raised" if moment.failed else "finished"
    return "crashed" if isinstance(moment, Crashed) else "running"
