"""Three questions for a log: which entries, how much in all, and what was said.

Each goes through its entries once and keeps none of them, so a log may be of any length.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import TypeGuard

from nanocore.log import Entry
from nanocore.messages import Message, from_dict

# Short names for the runtime's own scopes.
SCOPES = {
    "session": "nanocore.session.key",
    "turn": "nanocore.turn.id",
    "call": "nanocore.tool.call_id",
}


def select(
    entries: Iterable[Entry], event: str | Iterable[str] = (), scope: str | Iterable[str] = ()
) -> Iterator[Entry]:
    """Keep the entries that match any `event` and lie inside every `scope`.

    An event is a name, its first dotted parts (`nanocore.tool`) or a glob (`*.failed`).
    A scope is `name=value`, or a name alone for any value.
    """
    events = [event] if isinstance(event, str) else list(event)
    scopes = [scope] if isinstance(scope, str) else list(scope)
    for entry in entries:
        named = not events or any(_is_event(entry, pattern) for pattern in events)
        if named and all(_is_inside(entry, wanted) for wanted in scopes):
            yield entry


def totals(
    entries: Iterable[Entry],
    *fields: str,
    by: str | None = None,
    left_out: Counter[str] | None = None,
) -> dict[str | None, dict[str, float]]:
    """Add up numeric fields, for each value of the scope (or failing that the field) `by`.

    Entries that have no such value are added up under None, as all are without `by`. Entries
    with a number in none of the fields are passed over. `left_out` is given a count, for each
    field, of the values that were there but were no numbers.
    """
    groups: dict[str | None, dict[str, float]] = {}
    for entry in entries:
        values = {name: value for name in fields if (value := _field(entry, name)) is not None}
        numbers = {name: value for name, value in values.items() if _is_number(value)}
        if values and left_out is not None:
            left_out.update(values.keys() - numbers.keys())
        if numbers:
            sums = groups.setdefault(_group(entry, by) if by else None, dict.fromkeys(fields, 0))
            for name, value in numbers.items():
                sums[name] += value
    return groups


@dataclass(frozen=True)
class Said:
    """One stored message, and the conversation that it belongs to."""

    session: str | None  # None if it was stored outside any turn.
    conversation: int  # 1 where the log begins, and one more after each `/new` in the session.
    message: Message


def transcript(entries: Iterable[Entry]) -> Iterator[Said]:
    """The messages in the order they were stored. Sessions that ran at once take turns here too."""
    archived: Counter[str | None] = Counter()
    for entry in entries:
        if entry.event == "nanocore.session.archived":
            archived[entry.scope(SCOPES["session"])] += 1
        elif entry.event == "nanocore.message.stored":
            session = entry.scope(SCOPES["session"])
            with suppress(ValueError):  # Anyone may log under this name, with any fields.
                yield Said(session, archived[session] + 1, from_dict(entry.fields))


def _is_event(entry: Entry, pattern: str) -> bool:
    # Whole parts only, or `app.tool` would take in `app.toolbox` too.
    prefix = pattern.rstrip(".") + "."
    return f"{entry.event}.".startswith(prefix) or fnmatchcase(entry.event, pattern)


def _is_inside(entry: Entry, scope: str) -> bool:
    name, equals, value = scope.partition("=")
    names = (name, SCOPES.get(name, name))
    if equals:
        return any(f"{name}={value}" in entry.context for name in names)
    return any(entry.scope(name) is not None for name in names)


def _group(entry: Entry, by: str) -> str | None:
    values = (entry.scope(by), entry.scope(SCOPES.get(by, by)), _field(entry, by))
    return next((str(value) for value in values if isinstance(value, str | int | float)), None)


def _field(entry: Entry, name: str) -> object:
    """A field's value. A name such as `cost.input` reaches into a nested map."""
    if name in entry.fields:
        return entry.fields[name]
    value: object = entry.fields
    for part in name.split("."):
        value = value.get(part) if isinstance(value, dict) else None
    return value


def _is_number(value: object) -> TypeGuard[float]:
    """True and False are not, and nor is anything that could make a sum infinite."""
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e290
