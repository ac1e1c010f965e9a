"""Stores a list by what it adds to earlier ones, since each request repeats the conversation.

A stored list is its own number followed by its parts. A part is `{"new": ITEM}`, or
`{"same": [NUMBER, START, STOP]}` for a slice of an earlier list.
"""

import json
import sys
from typing import Any

from nanocore.messages import Message, to_dict

MAX_ITEMS = 100_000_000  # In all lists together. A few bytes can stand for a great many.


class Shortener:
    def __init__(self, last_number: int = 0) -> None:
        self._number = last_number
        # For each item: the latest list that has it, that list's items, and its first place there.
        self._seen: dict[str, tuple[int, list[str], int]] = {}
        # Messages are frozen and come again and again, so each is encoded once. Keeping the
        # message keeps its id from being given to another.
        self._texts: dict[int, str] = {}
        self._messages: list[Message] = []

    def shorten(self, value: Any) -> Any:
        """Shorten a list, or each list in nested objects."""
        if isinstance(value, dict):
            return {name: self.shorten(inner) for name, inner in value.items()}
        if not isinstance(value, list | tuple) or not value:
            return value
        items = [self._texts.get(id(item)) or self._text(item) for item in value]
        self._number += 1
        stored: list[Any] = [self._number]
        at = 0
        while at < len(items):
            number, earlier, start = self._seen.get(items[at], (0, [], 0))
            length, most = 0, min(len(items) - at, len(earlier) - start)
            while length < most and items[at + length] == earlier[start + length]:
                length += 1
            same = {"same": [number, start, start + length]}
            stored.append(same if length else {"new": _plain(value[at])})
            at += length or 1
        for index in reversed(range(len(items))):
            self._seen[items[index]] = (self._number, items, index)
        return stored

    def _text(self, item: object) -> str:
        text = sys.intern(json.dumps(_plain(item), default=str))
        if isinstance(item, Message):
            self._texts[id(item)] = text
            self._messages.append(item)
        return text


def _plain(item: object) -> object:
    return to_dict(item) if isinstance(item, Message) else item


class Restorer:
    def __init__(self) -> None:
        self.lists: dict[int, list[Any]] = {}
        self._items = 0

    def restore(self, value: Any) -> Any:
        """The reverse of `shorten`. Raises ValueError, or OverflowError past MAX_ITEMS."""
        if isinstance(value, dict):
            return {name: self.restore(inner) for name, inner in value.items()}
        if not isinstance(value, list) or not value:
            return value
        number, *parts = value
        items = []
        for part in parts:
            match part:
                case {"new": item}:
                    items.append(item)
                case {"same": [int(earlier), int(start), int(stop)]} if earlier in self.lists:
                    items += self.lists[earlier][start:stop]
                case _:
                    raise ValueError("built on a line that is lost")
            if self._items + len(items) > MAX_ITEMS:
                raise OverflowError
        if not isinstance(number, int):
            raise ValueError("not a moment")
        self._items += len(items)
        self.lists[number] = items
        return items
