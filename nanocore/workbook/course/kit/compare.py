"""Compares plain data, without ever calling an `==` that the learner wrote."""

import math
from collections.abc import Iterable
from typing import Any

MAX_DEPTH = 100
WIDTH = 160
_AROUND = "Your list, around that point:"

_PLAIN: dict[type, str] = {
    type(None): "None",
    bool: "a bool",
    int: "a number",
    float: "a number",
    str: "a string",
    bytes: "bytes",
    list: "a list",
    tuple: "a list",
    dict: "a dict",
    set: "a set",
    frozenset: "a set",
}
# By id, because even a class can be made to equal `str`.
_KINDS = {id(plain): kind for plain, kind in _PLAIN.items()}


def _kind(value: object) -> str | None:
    return _KINDS.get(id(type(value)))


def not_plain(value: Any, path: str = "", depth: int = 0) -> str | None:
    """Describe the first part of a value that is not plain data."""
    kind = _kind(value)
    if kind is None:
        return f"{_at(path)}found an object of type {type(value).__name__}."
    if depth > MAX_DEPTH:
        return f"it is nested more than {MAX_DEPTH} deep, or contains itself."
    parts: Iterable[tuple[object, object]] = ()
    if kind == "a list":
        parts = enumerate(value)
    elif kind in ("a dict", "a set"):
        if problem := next(filter(None, (not_plain(key, path, depth + 1) for key in value)), None):
            return problem
        parts = value.items() if kind == "a dict" else ()
    problems = (not_plain(part, f"{path}[{key!r}]", depth + 1) for key, part in parts)
    return next(filter(None, problems), None)


def divergence(actual: Any, expected: Any, path: str = "") -> list[str]:
    """Lines that show where two plain values first differ. There are none if they are equal."""
    kind = _kind(expected)
    if _kind(actual) != kind:
        return [f"{_at(path)}expected {kind}, got {_kind(actual)}.", *_pair(actual, expected)]
    if kind == "a list":
        return _in_lists(actual, expected, path)
    if kind == "a dict":
        return _in_dicts(actual, expected, path)
    if actual == expected or (_are_floats(actual, expected) and math.isclose(actual, expected)):
        return []
    if kind == "a set":
        return [
            f"{_at(path)}the sets differ.",
            f"  missing:    {_show(sorted(expected - actual, key=repr))}",
            f"  unexpected: {_show(sorted(actual - expected, key=repr))}",
        ]
    if kind == "a string" and (same := _shared_start(actual, expected)) > 40:
        heading = f"{_at(path)}the texts differ from character {same}."
        return [heading, *_pair("..." + actual[same - 30 :], "..." + expected[same - 30 :])]
    return [f"{_at(path)}the values differ.", *_pair(actual, expected)]


def _shared_start(actual: str, expected: str) -> int:
    pairs = enumerate(zip(actual, expected, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(actual), len(expected)))


def _are_floats(actual: object, expected: object) -> bool:
    return type(actual) is float and type(expected) is float


def _in_lists(actual: Any, expected: Any, path: str) -> list[str]:
    for index, (got, wanted) in enumerate(zip(actual, expected, strict=False)):
        if lines := divergence(got, wanted, f"{path}[{index}]"):
            if _AROUND in lines or len(lines) > 3:  # An inner list has shown its neighbours.
                return lines
            return lines + _neighbours(actual, expected, index)
    if len(actual) == len(expected):
        return []
    if not expected:
        return [f"{_at(path)}expected an empty list.", f"  got: {_show(actual)}"]
    index = min(len(actual), len(expected))
    if len(actual) > index:
        odd = f"  the first too many: {_show(actual[index])}"
    else:
        odd = f"  the first missing: {_show(expected[index])}"
    sizes = f"expected {_items(len(expected))}, but the list has {len(actual) or 'none'}."
    return [_at(path) + sizes, odd, *_neighbours(actual, expected, index)]


def _items(count: int) -> str:
    return "1 item" if count == 1 else f"{count} items"


def _neighbours(actual: Any, expected: Any, index: int) -> list[str]:
    """The items on either side, from the learner's own list, so no more is given away."""
    shown = range(max(0, index - 2), min(len(actual), index + 2))
    rows = [f"  {'>' if at == index else ' '} [{at}] {_show(actual[at])}" for at in shown]
    return [_AROUND, *rows] if set(shown) - {index} else []


def _in_dicts(actual: Any, expected: Any, path: str) -> list[str]:
    for key, wanted in expected.items():
        if key not in actual:
            return [
                f"{_at(path)}the key {key!r} is missing.",
                f"  expected there: {_show(wanted)}",
                f"  your keys:      {_show(list(actual))}",
            ]
        if lines := divergence(actual[key], wanted, f"{path}[{key!r}]"):
            return lines
    if extra := [key for key in actual if key not in expected]:
        return [
            f"{_at(path)}the key {_show(extra[0])} should not be there.",
            f"  expected keys: {_show(list(expected))}",
        ]
    return []


def _pair(actual: object, expected: object) -> list[str]:
    return [f"  expected: {_show(expected)}", f"  got:      {_show(actual)}"]


def _at(path: str) -> str:
    return f"at {path}, " if path else ""


def _show(value: object) -> str:
    text = repr(value)
    return text if len(text) <= WIDTH else text[:WIDTH] + "..."
