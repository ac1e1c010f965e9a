import re

import pytest

from nanocore import AssistantMessage, ToolCall, ToolMessage, UserMessage
from nanocore.pairing import find_faults


def find_evidence(evidence):
    for turn in evidence.turns:
        if found := re.search(r"is a result for (\w+)", turn.replies[0]):
            for line, record in enumerate(evidence.disk.session(), 1):
                if record.get("tool_call_id") == found[1]:
                    return {"line": line, "turn": turn.number}
    return None


@pytest.mark.parametrize("limit", range(1, 8))
def test_valid_and_never_empty(trim, limit):
    calls = tuple(ToolCall(id, "look", {}) for id in "abc")
    results = [ToolMessage("ok", call.id, call.name) for call in calls]
    history = [UserMessage("Go"), AssistantMessage("", calls), *results, AssistantMessage("Done")]
    window = trim(history, limit)
    assert window
    assert not find_faults(window)


def trim_history(history, limit):
    kept, group = [], []
    for message in reversed(history):
        group.insert(0, message)
        if message.role != "tool":
            if len(group) + len(kept) > limit:
                break
            kept, group = group + kept, []
    return kept
