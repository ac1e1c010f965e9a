"""The part as it was during the incident. Fix the copy in your own file, not this."""

from collections.abc import Sequence

from nanocore import ToolCall
from nanocore.providers.fragments import Fragment


def merge_fragments(fragments: Sequence[Fragment]) -> list[ToolCall]:
    """Join the fragments of one reply into its tool calls."""
    groups: dict[int, list[Fragment]] = {}
    for fragment in fragments:
        groups.setdefault(fragment.index, []).append(fragment)
    return [
        ToolCall.parse(group[0].id, group[0].name, "".join(part.arguments for part in group))
        for group in groups.values()
    ]
