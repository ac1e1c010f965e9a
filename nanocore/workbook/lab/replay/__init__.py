"""From the record of a run to a scenario that plays it again, with no key and no side effect."""

import json
from itertools import zip_longest
from pathlib import Path

from nanocore.atomic import write_whole
from nanocore.audit.staging.scenario import Scenario
from nanocore.audit.staging.scenario_file import parse_scenario
from nanocore.messages import AssistantMessage, Message, SystemMessage
from nanocore.record import Record, Request
from nanocore.workbook.lab.experiment import run
from nanocore.workbook.lab.replay.to_scenario import to_scenario


def scenario_of(record: Record) -> Scenario:
    """The scenario that `nanocore trace FILE --scenario` would write."""
    return parse_scenario(to_scenario(record))


def write_scenario(record: Record, path: Path) -> str | None:
    """Write that scenario, having run it once. Return how that run differs, if it does."""
    data = to_scenario(record)
    difference = first_difference(record, run(parse_scenario(data)).record)
    text = json.dumps(data, indent=2, ensure_ascii=False) + "\n"
    write_whole(path, text.encode("utf-8", "backslashreplace"))
    return difference


def first_difference(recorded: Record, replayed: Record) -> str | None:
    """Where a replay first asked the model something else than the recorded run did."""
    theirs = [request for request in recorded.of(Request) if not request.parent]
    ours = replayed.of(Request)
    for number, (one, other) in enumerate(zip(theirs, ours, strict=False), start=1):
        for expected, got in zip_longest(_said(one), _said(other)):
            if expected != got:
                return f"request {number} has {_quote(got)}, not {_quote(expected)}"
    if len(theirs) != len(ours):
        return f"it makes {len(ours)} requests, and the record has {len(theirs)}"
    return None


def _said(request: Request) -> list[tuple[object, ...]]:
    said = (message for message in request.messages if not isinstance(message, SystemMessage))
    return [(message.role, message.content, *_calls(message)) for message in said]


def _calls(message: Message) -> list[object]:
    calls = message.tool_calls if isinstance(message, AssistantMessage) else ()
    return [(call.name, call.arguments) for call in calls]


def _quote(message: tuple[object, ...] | None) -> str:
    return f"the {message[0]} message {str(message[1])[:60]!r}" if message else "no message"
