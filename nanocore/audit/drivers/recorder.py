"""A request over HTTP does not say which turn made it, so its code words have to."""

import time

from nanocore.audit.properties.text import text_of
from nanocore.audit.rules.model import CODE_WORD
from nanocore.record import (
    Crashed,
    Failure,
    Place,
    Received,
    Record,
    Recorder,
    Request,
    Response,
    Sent,
    ToolEnd,
    ToolStart,
)
from nanocore.record.record import M


class ProgramRecorder(Recorder):
    def __init__(self, empty: Record) -> None:
        super().__init__(time.monotonic, empty)
        self._running: list[Place] = []
        self._said_in: dict[str, Place] = {}  # By code word.
        self._open: dict[tuple[bool, int], Place] = {}  # Requests and tools' runs, by number.

    def add(self, moment: M, place: Place | None = None) -> M:
        match moment:
            case Crashed():
                self._open.clear()
                self._running.clear()
            case Received() if place:
                self._running.append(place)
                self._said_in |= dict.fromkeys(CODE_WORD.findall(moment.text), place)
            case Sent() if place in self._running:
                self._running.remove(place)
            case Request():
                place = self._open[True, moment.number] = self._whose(text_of(*moment.messages))
            case ToolStart():
                place = self._open[False, moment.number] = self._whose(str(moment.arguments))
            case Response() | Failure() | ToolEnd():
                place = self._open.pop((not isinstance(moment, ToolEnd), moment.number), None)
                if place is None:  # The server has only now noticed the kill.
                    return moment
                self._said_in = dict.fromkeys(CODE_WORD.findall(str(moment)), place) | self._said_in
        return super().add(moment, place or Place())

    def _whose(self, text: str) -> Place:
        """The running turn whose words come last, or else the first one of that session."""
        if len(self._running) > 1:
            places = [self._said_in.get(word) for word in reversed(CODE_WORD.findall(text))]
            for place in places:
                if place in self._running:
                    return place
            sessions = {place.session for place in places if place}
            return next((p for p in self._running if p.session in sessions), self._running[-1])
        return self._running[0] if self._running else Place()
