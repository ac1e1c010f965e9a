"""Exercise 15: all talk. README.md has the task."""

from collections.abc import Sequence

from nanocore import ToolCall
from nanocore.providers.fragments import Fragment, MergeFragments
from nanocore.workbook.lab import Evidence

# 1. Name the evidence


def find_evidence(wire: list[list[dict]], evidence: Evidence) -> dict[str, int] | None:
    """The "response" and "event" that begin the first call for which no result is stored."""
    raise NotImplementedError


# 2. Write a test


def test_the_incident(merge: MergeFragments) -> None:
    """Fails on the suspect, and passes on a function that keeps the contract."""
    raise NotImplementedError


# 3. Fix it


def merge_fragments(fragments: Sequence[Fragment]) -> list[ToolCall]:
    """Join the fragments of one reply into its tool calls."""
    groups: dict[int, list[Fragment]] = {}
    for fragment in fragments:
        groups.setdefault(fragment.index, []).append(fragment)
    return [
        ToolCall.parse(group[0].id, group[0].name, "".join(part.arguments for part in group))
        for group in groups.values()
    ]
