"""Exercise 15: all talk.

The new server gives every call index 0, and the suspect tells calls apart by index alone. Two calls
become one, whose arguments are two JSON objects in a row. The registry refuses it, so nothing runs.
"""

from collections.abc import Sequence

from nanocore import ToolCall
from nanocore.providers.fragments import Fragment, MergeFragments
from nanocore.workbook.lab import Evidence

# 1. Name the evidence


def find_evidence(wire: list[list[dict]], evidence: Evidence) -> dict[str, int] | None:
    answered = {record.get("tool_call_id") for record in evidence.disk.session()}
    for response, events in enumerate(wire):
        for place, event in enumerate(events):
            if any(id not in answered for id in ids_in(event)):
                return {"response": response, "event": place}
    return None


def ids_in(event: dict) -> list[str]:
    entries = [e for choice in event["choices"] for e in choice["delta"].get("tool_calls", [])]
    return [entry["id"] for entry in entries if "id" in entry]


# 2. Write a test

LIGHT, HEAT = ToolCall("a", "light", {"n": 1}), ToolCall("b", "heat", {"n": 2})


def test_two_calls_may_share_an_index(merge: MergeFragments) -> None:
    fragments = [Fragment(0, "a", "light", '{"n": 1}'), Fragment(0, "b", "heat", '{"n": 2}')]
    assert merge(fragments) == [LIGHT, HEAT]


def test_the_index_places_a_fragment_with_no_id(merge: MergeFragments) -> None:
    firsts = [Fragment(0, "a", "light"), Fragment(1, "b", "heat")]
    rest = [Fragment(0, arguments='{"n": 1}'), Fragment(1, arguments='{"n": 2}')]
    assert merge(firsts + rest) == [LIGHT, HEAT]


def test_a_repeated_id_is_the_same_call(merge: MergeFragments) -> None:
    assert merge([Fragment(0, "a", "light", '{"n"'), Fragment(0, "a", "", ": 1}")]) == [LIGHT]


# 3. Fix it


def merge_fragments(fragments: Sequence[Fragment]) -> list[ToolCall]:
    """Join the fragments of one reply into its tool calls."""
    groups: dict[str, list[Fragment]] = {}
    latest: dict[int, str] = {}  # The id last seen at each index.
    for fragment in fragments:
        id = latest[fragment.index] = fragment.id or latest[fragment.index]
        groups.setdefault(id, []).append(fragment)
    return [
        ToolCall.parse(group[0].id, group[0].name, "".join(part.arguments for part in group))
        for group in groups.values()
    ]
