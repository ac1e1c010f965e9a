"""The steps of a replay. Whatever was in flight when something else happened is held till then."""

from collections import Counter

from nanocore import record as kinds
from nanocore.messages import Json
from nanocore.record import Record


def steps_of(record: Record) -> list[Json]:
    steps = _Steps()
    last_request = {
        m.turn: at for at, m in enumerate(record.moments) if isinstance(m, kinds.Request)
    }
    for at, moment in enumerate(record.moments):
        match moment:
            case kinds.Received(text):
                steps.add({"send": text, "session": moment.session})
            case kinds.Crashed():
                steps.crash()
            case kinds.StateStart(name):
                steps.state = name
            case kinds.StateEnd(name):
                steps.state = None
                if moment.outcome == "raised":
                    steps.before_last_message({"fail": f"state:{name}"})
            case kinds.Request(number):
                steps.begin("model", number)
            case kinds.ToolStart(number):
                steps.begin("tool", number)
            case kinds.Failure(number, None):
                steps.give_up("model", number)
            case kinds.Response(number) | kinds.Failure(number):
                steps.end("model", number)
            case kinds.ToolEnd(number, outcome="cancelled"):
                went_on = last_request.get(moment.turn, 0) > at
                (steps.end if went_on else steps.give_up)("tool", number)  # It timed out, or not.
            case kinds.ToolEnd(number):
                steps.end("tool", number)
    steps.hold()
    return steps.done


class _Steps:
    def __init__(self) -> None:
        self.done: list[Json] = []
        self.state: str | None = None
        self._since_crash = 0  # A crash forgets holds, so they go in after the last one.
        self._counts = Counter[str]()
        self._in_flight: dict[tuple[str, int], str] = {}  # Its point in the replay.
        self._held: set[str] = set()

    def begin(self, side: str, number: int) -> None:
        self._counts[side] += 1
        self._in_flight[side, number] = f"{side}:{self._counts[side]}"

    def end(self, side: str, number: int) -> None:
        if (point := self._in_flight.pop((side, number), None)) in self._held:
            self.add({"release": point})

    def give_up(self, side: str, number: int) -> None:
        """If it is held, a message such as /stop ended it. If not, the process was told to end."""
        if (point := self._in_flight.get((side, number))) in self._held:
            del self._in_flight[side, number]
        elif point:
            self.crash()

    def crash(self) -> None:
        if self.state and not self._in_flight:
            self.before_last_message({"hold": f"state:{self.state}"})
        self.add({"crash": True})
        self._since_crash, self._in_flight, self.state = len(self.done), {}, None

    def before_last_message(self, step: Json) -> None:
        sends = [index for index, earlier in enumerate(self.done) if "send" in earlier]
        self.done.insert(max(sends, default=0), step)

    def add(self, step: Json) -> None:
        self.hold()
        self.done.append(step)

    def hold(self) -> None:
        for point in self._in_flight.values():
            if point not in self._held:
                self._held.add(point)
                self.done.insert(self._since_crash, {"hold": point})
