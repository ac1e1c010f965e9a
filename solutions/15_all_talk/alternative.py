import json
import re

import pytest

from nanocore import ToolCall
from nanocore.providers.fragments import Fragment


def find_evidence(wire, evidence):
    stored = json.dumps([r for r in evidence.disk.session() if r.get("role") == "tool"])
    lost = [
        {"response": r, "event": e}
        for r in range(len(wire))
        for e in range(len(wire[r]))
        for id in re.findall(r'"id": ("\w+")', json.dumps(wire[r][e]))
        if id not in stored
    ]
    return lost[0] if lost else None


@pytest.mark.parametrize(("index", "ids"), [(0, "xy"), (1, ["", ""])])
def test_interleaved(merge, index, ids):
    calls = merge(
        [
            Fragment(0, "x", "lock", "["),
            Fragment(index, "y", "lock", "("),
            Fragment(0, ids[0], arguments="]"),
            Fragment(index, ids[1], arguments=")"),
        ]
    )
    assert [(call.id, call.arguments) for call in calls] == [("x", "[]"), ("y", "()")]


def merge_fragments(fragments):
    def owner(place):
        before = reversed(fragments[: place + 1])
        return next(f.id for f in before if f.id and f.index == fragments[place].index)

    def text(id):
        return "".join(f.arguments for place, f in enumerate(fragments) if owner(place) == id)

    return [ToolCall.parse(f.id, f.name, text(f.id)) for f in fragments if f.name]
