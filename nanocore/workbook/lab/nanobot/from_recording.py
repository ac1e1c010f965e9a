"""A record made from a recording of nanobot, which has an order of events but no times."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import count

from nanocore import record as kinds
from nanocore.audit.staging import scenario as steps
from nanocore.audit.staging.scenario import Scenario, Step
from nanocore.jsonl import dump_line
from nanocore.messages import Json, from_dict
from nanocore.record import Disk, Moment, Record


def from_recording(scenario: Scenario, observed: Json) -> Record:
    """A recording does not say when states changed or the model answered, so those are left out."""
    parts = [observed.get("outside", {}), *observed["turns"]]
    labels = [label.replace("outside: ", "turn 0: ") for label in observed["timeline"]]
    last_words = {label.partition(":")[0]: at for at, label in enumerate(labels)}
    crashes, runs = iter(observed.get("sessions_at_crash", [])), count(1)
    unread = [_Unread(part, runs) for part in parts]
    moments: list[Moment] = []
    for at, label in enumerate(labels):
        whose, _, what = label.partition(": ")
        number = int(whose.split()[1])
        if not what:
            moments.append(_step(scenario.steps[number - 1], scenario, crashes))
            continue
        part, seen = parts[number], [unread[number].take(what)]
        if at == last_words[whose] and "returned" in part:
            seen.append(kinds.Sent(part["returned"]["content"]))
        moments += [replace(m, turn=number, session=part.get("session", "")) for m in seen]
    moments.append(kinds.Files(_disk(observed.get("sessions", {}))))
    return Record(tuple(moments), "unknown", scenario.name, scenario.description)


class _Unread:
    """The timeline only names each thing. Its details are in the turn's own lists, in order."""

    def __init__(self, part: Json, runs: Iterator[int]) -> None:
        self._requests = iter(part.get("requests", []))
        self._arguments = (run[2] for run in part.get("tool_runs", []) if run[0] == "start")
        self._replies = (m["content"] for m in part.get("outbound", []) if m["kind"] == "reply")
        self._runs, self._running = runs, defaultdict[str, list[int]](list)

    def take(self, label: str) -> Moment:
        match label.replace("model:", "model ").split(" ", 1):
            case ["model", number]:
                request = next(self._requests)
                messages = tuple(map(from_dict, request["messages"]))
                tools = tuple({"function": {"name": name}} for name in request["tools"])
                stream = request["stream"]
                return kinds.Request(int(number), request["model"], messages, tools, stream)
            case ["start", name]:
                self._running[name].append(run := next(self._runs))
                return kinds.ToolStart(run, name, next(self._arguments))
            case ["end", name]:
                return kinds.ToolEnd(self._running[name].pop(0), name)
            case ["reply"]:
                return kinds.Sent(next(self._replies), on_bus=True)
            case [name, status]:
                return kinds.Event(name, {"status": status})
        return kinds.Event(label)


def _step(step: Step, scenario: Scenario, crashes: Iterator[Json]) -> Moment:
    match step:
        case steps.Send(text, session):
            return kinds.Received(text, (step.path or scenario.path) == "bus", session=session)
        case steps.Crash():
            return kinds.Crashed(_disk(next(crashes, {})))
    return kinds.Note(steps.describe(step))


def _disk(sessions: Json) -> Disk:
    by_path = {f"sessions/{name}": lines for name, lines in sessions.items()}
    files = {path: b"".join(map(dump_line, lines)) for path, lines in by_path.items()}
    return Disk(files, {lines[0]["key"]: path for path, lines in by_path.items()})
