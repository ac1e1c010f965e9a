"""A streamed tool call arrives in fragments. This puts them together again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from nanocore.messages import Json, ToolCall
from nanocore.providers.wire import join


@dataclass(frozen=True)
class Fragment:
    """One entry of a chunk's `tool_calls`. What the server left out is 0 or empty."""

    index: int = 0
    id: str = ""
    name: str = ""
    arguments: str = ""  # The next piece of the JSON text.
    extra: Json = field(default_factory=dict, repr=False, hash=False)  # All its other fields.


# Given all the fragments of one reply in the order they came, returns its calls.
MergeFragments = Callable[[Sequence[Fragment]], Sequence[ToolCall]]


@dataclass
class _Draft:
    id: str
    name: str = ""
    arguments: str = ""
    extra: Json = field(default_factory=dict)

    def finish(self) -> ToolCall:
        return ToolCall.parse(self.id, self.name, self.arguments, self.extra)


def merge_fragments(fragments: Sequence[Fragment]) -> list[ToolCall]:
    """Join fragments into calls, in the order in which the calls began.

    The index should be enough to tell calls apart, but some servers give every call index 0,
    some send no id, and some use one id twice. So the index, the id and the name all count.
    """
    drafts: list[_Draft] = []
    latest: dict[tuple[int, str], _Draft] = {}
    for fragment in fragments:
        draft = latest.get((fragment.index, fragment.id))
        if draft is None or _begins_another(fragment, draft):
            drafts.append(draft := _Draft(fragment.id))
        # A fragment with no id will go on with the last call at its index.
        latest[fragment.index, draft.id] = latest[fragment.index, ""] = draft
        draft.name = draft.name or fragment.name
        draft.arguments += fragment.arguments
        join(draft.extra, fragment.extra)
    return [draft.finish() for draft in drafts]


def _begins_another(fragment: Fragment, draft: _Draft) -> bool:
    """A second name means a second call, unless it is repeated amid unfinished arguments."""
    if not (fragment.name and draft.name):
        return False
    if fragment.name != draft.name:
        return True
    return draft.arguments.rstrip().endswith("}") and isinstance(draft.finish().arguments, dict)
