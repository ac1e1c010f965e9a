"""Makes a failing conversation smaller, until nothing more can be taken out of it."""

from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass, replace
from typing import Any

from nanocore.audit.exploring.conversation import Conversation


def shrink(conversation: Conversation, still_fails: Callable[[Conversation], bool]) -> Conversation:
    """After a success it goes on from the same place, since the changes before it have failed."""
    passed, skip = set[Conversation](), 0
    while True:
        candidates = [
            messages
            for messages in _smaller(conversation.messages)
            if messages and all(message.makes_sense for message in messages)
        ]
        for index in [*range(skip, len(candidates)), *range(min(skip, len(candidates)))]:
            smaller = replace(conversation, messages=candidates[index])
            if smaller not in passed:
                if still_fails(smaller):
                    is_shorter = len(smaller.messages) < len(conversation.messages)
                    conversation, skip = smaller, 0 if is_shorter else index
                    break
                passed.add(smaller)
        else:
            return conversation


def _smaller(value: Any) -> Iterator[Any]:
    """Each way to remove a run of items or put a field back to its default, the largest first."""
    if is_dataclass(value) and not isinstance(value, type):
        for field in fields(value):
            if (now := getattr(value, field.name)) != field.default:
                choices = [field.default, *(["huge"] if now == "huge_emoji" else _smaller(now))]
                yield from (replace(value, **{field.name: choice}) for choice in choices)
    elif isinstance(value, tuple):
        size = len(value) // 2
        while size:
            starts = reversed(range(0, len(value), size))
            yield from (value[:start] + value[start + size :] for start in starts)
            size //= 2
        if len({getattr(item, "session", "main") for item in value} - {"main"}):
            yield tuple(replace(item, session="main") for item in value)
        for at, item in enumerate(value):
            yield from ((*value[:at], choice, *value[at + 1 :]) for choice in _smaller(item))
