"""Stores a list by what it adds to earlier ones, since each request repeats the conversation.

A stored list is its own number followed by its parts. A part is `{"new": ITEM}`, or
`{"same": [NUMBER, START, STOP]}` for a slice of an earlier list.
"""

import hashlib
import json
import weakref
from array import array
from typing import Any

from nanocore.messages import Message, to_dict

MAX_ITEMS = 100_000_000  # In all lists together. A few bytes can stand for a great many.


class Shortener:
    """It remembers digests and no items, so a server can record for long."""

    def __init__(self, last_number: int = 0, items: int = 0) -> None:
        self._number, self.items = last_number, items
        self._codes: dict[bytes, int] = {}  # A small number for each item, by its digest.
        # For each code: the latest list that has it, that list's codes, and its first place there.
        self._seen: dict[int, tuple[int, array[int], int]] = {}
        # Messages are frozen and come again and again, so each is encoded once while it lives.
        self._by_id: dict[int, int] = {}

    def shorten(self, value: Any) -> Any:
        """Shorten a list, or each list in nested objects."""
        if isinstance(value, dict):
            return {name: self.shorten(inner) for name, inner in value.items()}
        if not isinstance(value, list | tuple) or not value:
            return value
        items = array("I", [self._by_id.get(id(item)) or self._code(item) for item in value])
        self._number, self.items = self._number + 1, self.items + len(items)
        stored: list[Any] = [self._number]
        at = 0
        while at < len(items):
            number, earlier, start = self._seen.get(items[at], (0, items, len(items)))
            length, most = 0, min(len(items) - at, len(earlier) - start)
            while length < most and items[at + length] == earlier[start + length]:
                length += 1
            same = {"same": [number, start, start + length]}
            stored.append(same if length else {"new": _plain(value[at])})
            at += length or 1
        for index in reversed(range(len(items))):
            self._seen[items[index]] = (self._number, items, index)
        return stored

    def _code(self, item: object) -> int:
        digest = hashlib.sha256(json.dumps(_plain(item), default=str).encode()).digest()
        code = self._codes.setdefault(digest, len(self._codes) + 1)
        if isinstance(item, Message):
            self._by_id[id(item)] = code
            weakref.finalize(item, self._by_id.pop, id(item))
        return code


def _plain(item: object) -> object:
    return to_dict(item) if isinstance(item, Message) else item


class Restorer:
    def __init__(self) -> None:
        self.lists: dict[int, list[Any]] = {}
        self.items = 0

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
            if self.items + len(items) > MAX_ITEMS:
                raise OverflowError
        if not isinstance(number, int):
            raise ValueError("not a moment")
        self.items += len(items)
        self.lists[number] = items
        return items
