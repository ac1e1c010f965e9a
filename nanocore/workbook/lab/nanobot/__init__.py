"""What the real nanobot 0.2.2 did in the same scenarios, and where a run of ours differs."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from nanocore.audit.staging.scenario import Scenario, ScenarioError
from nanocore.audit.staging.scenario_file import parse_scenario
from nanocore.messages import Json
from nanocore.record import Record
from nanocore.workbook.lab.evidence import Evidence
from nanocore.workbook.lab.nanobot.from_recording import from_recording
from nanocore.workbook.lab.nanobot.to_recording import to_recording
from nanocore.workbook.lab.scenario_file import RECORDINGS

LIFECYCLE = ("before_run", "before_iteration", "before_execute_tools", "after_")


@dataclass(frozen=True)
class Difference:
    place: str
    nanobot: Any
    nanocore: Any


@dataclass(frozen=True, repr=False)
class Recording:
    scenario: Scenario
    observed: Json
    why_we_differ: str | None = None
    instead: Json | None = None  # Our result, by place, where we differ on purpose.

    @property
    def record(self) -> Record:
        """What nanobot did, for the same views that draw a run of ours."""
        return from_recording(self.scenario, self.observed)

    def differences(self, evidence: Evidence, *, deliberate: bool = True) -> list[Difference]:
        """Compare a run with this recording. `deliberate=False` leaves out what we meant."""
        theirs = essentials(self.observed)
        if not deliberate:
            for place, value in (self.instead or {}).items():
                _put(theirs, place.split("/"), value)
        for turn in theirs["turns"]:
            if turn["stop_reason"] == "error":  # We may say more, if we quote the provider.
                turn["replies"] = [r if r[0] == "<" else f"<error:{r}>" for r in turn["replies"]]
        return list(_compare(theirs, essentials(to_recording(evidence)), ""))


def names() -> list[str]:
    return sorted(path.stem for path in RECORDINGS.glob("*.json"))


def load(name: str) -> Recording:
    if name not in names():
        raise ScenarioError(f"There is no recording {name!r}. There are: {', '.join(names())}.")
    data = json.loads((RECORDINGS / f"{name}.json").read_bytes())
    departure = json.loads(RECORDINGS.with_name("departures.json").read_bytes()).get(name, {})
    scenario = parse_scenario(data)
    return Recording(scenario, data["observed"], departure.get("why"), departure.get("instead"))


def essentials(observed: Json) -> Json:
    """The part of a recording on which both runtimes should agree."""
    outside, files = observed.get("outside", {}), observed.get("sessions", {}).values()
    return {
        "turns": [_turn(turn) for turn in observed["turns"]],
        "outside": {"events": _events(outside), "replies": _texts(outside, "reply")},
        "timeline": observed["timeline"],
        "sessions": {records[0]["key"]: _messages(records) for records in files},
    }


def _turn(turn: Json) -> Json:
    trace = turn["trace"]
    if turn["outcome"] == "cancelled":  # nanobot has no entry for the state that was cancelled.
        trace = [entry for entry in trace if not entry[2]]
    requests = [
        {"model": r["model"], "tools": sorted(r["tools"]), "messages": _messages(r["messages"])}
        for r in turn.get("requests", [])
    ]
    return {
        "session": turn["session"],
        "input": turn["input"],
        "outcome": turn["outcome"],
        "stop_reason": turn.get("stop_reason"),
        "states": [f"{state} {'failed' if error else event}" for state, event, error in trace],
        "events": _events(turn),
        "hooks": [hook for hook in turn.get("hooks", []) if hook.startswith(LIFECYCLE)],
        "requests": requests,
        "tool_runs": turn.get("tool_runs", []),
        "tools_used": turn.get("tools_used", []),
        "usage": {name: n for name, n in turn.get("usage", {}).items() if n},
        "deltas": _texts(turn, "delta"),
        "replies": _texts(turn, "reply"),
    }


def _events(part: Json) -> list[str]:
    events = part.get("events", [])
    return [f"{e['type']} {e.get('status') or e.get('model') or ''}".strip() for e in events]


def _texts(part: Json, kind: str) -> list[str]:
    sent = [*part.get("outbound", []), *part.get("callbacks", []), part.get("returned", {})]
    return [message["content"] for message in sent if message.get("kind") == kind]


def _messages(records: list[Json]) -> list[list[str]]:
    def marks(record: Json) -> Iterator[str]:
        for call in record.get("tool_calls") or []:
            yield f"calls {call['id']} {call['function']['name']}"
        if "tool_call_id" in record:
            yield f"answers {record['tool_call_id']}"
        if record.get("reasoning_content"):
            yield f"reasoning {record['reasoning_content']}"
        if "latency_ms" in record:
            yield "latency"

    return [[r["role"], r.get("content") or "", *marks(r)] for r in records if "role" in r]


def _put(data: Any, place: list[str], value: Any) -> None:
    key = int(place[0]) if isinstance(data, list) else place[0]
    if place[1:]:
        _put(data[key], place[1:], value)
    else:
        data[key] = value


def _compare(theirs: Any, ours: Any, place: str) -> Iterator[Difference]:
    match theirs, ours:
        case dict(), dict() if theirs.keys() == ours.keys():
            for key in theirs:
                yield from _compare(theirs[key], ours[key], f"{place}/{key}")
        case list(), list() if len(theirs) == len(ours):
            for index in range(len(theirs)):
                yield from _compare(theirs[index], ours[index], f"{place}/{index}")
        case _ if not _stands_for(theirs, ours):
            yield Difference(place.lstrip("/"), theirs, ours)


def _stands_for(recorded: Any, value: Any) -> bool:
    """A recording has placeholders for nanobot's own wording and for its estimates."""
    match recorded, value:
        case "<any>", _:
            return True
        case "<n>", int():
            return bool(value > 0)
        case "<interrupted>", str():  # Or a result that we kept would pass for one that was lost.
            return "interrupted" in value.lower()
        case "<error>" | "<oversize>" | "<generated>", str():
            return bool(value.strip())
        case str(), str() if recorded.startswith("<error:"):
            return bool(recorded[len("<error:") : -1] in value)
    return bool(recorded == value)
