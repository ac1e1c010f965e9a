"""All that a `checks.py` imports. docs/authoring.md is the guide.

The fixtures `answer`, `rng`, `case` and `tmp_path` need no import.
"""

import random
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import pytest

from nanocore.log import Entry
from nanocore.workbook.course.kit.answer_file import CheckBroken, CheckFailed
from nanocore.workbook.course.kit.attempt import current
from nanocore.workbook.course.kit.compare import divergence, not_plain
from nanocore.workbook.course.kit.guard import forbid
from nanocore.workbook.course.kit.suite import Suite

__all__ = [
    "Slips",
    "Suite",
    "cases",
    "drawing",
    "expect",
    "forbid",
    "points",
    "require",
    "situation",
]

F = TypeVar("F", bound=Callable[..., None])


def points(worth: int) -> Callable[[F], F]:
    """Say what a check is worth. The harness reads the number from the source: write it out."""
    return lambda check: check


@dataclass(frozen=True)
class Seeded:
    """A case that is drawn when its turn comes."""

    make: Callable[[random.Random], object] | None


def cases(
    *fixed: object, seeded: int = 0, make: Callable[[random.Random], object] | None = None
) -> Callable[[F], F]:
    """Run a check on each fixed case, and then on `seeded` more. All must pass for its points.

    The `case` fixture is the fixed value, or else `make(rng)`, or else None.
    """
    values = [*fixed, *[Seeded(make)] * seeded]
    if not values:
        raise ValueError("cases() needs a fixed case, or seeded=N")

    def decorate(check: F) -> F:
        rows = [pytest.param(value, id=str(number)) for number, value in enumerate(values, 1)]
        pytest.mark.parametrize("case", rows, indirect=True)(check)
        pytest.mark.usefixtures("case")(check)
        return check

    return decorate


def situation(text: str) -> None:
    """Describe the case in words. A failure from here on shows the description."""
    current().situation = text


def drawing(picture: object) -> None:
    """A failure from here on shows `str(picture)`, line for line. It is not drawn unless needed."""
    current().drawing = picture


def expect(actual: Any, expected: Any, what: str, *, why: str = "") -> None:
    """Fail the check unless `actual` is plain data equal to `expected`.

    `what` names the value, and `why` gives the reason for the expected one.
    """
    if problem := not_plain(expected):
        raise CheckBroken(f"the check's own expected value must be plain data: {problem}")
    if problem := not_plain(actual):
        raise CheckFailed(
            f"In {what}: {problem}\n"
            "Give plain data: str, int, float, bool, None, list, tuple, set or dict, "
            "and no subclass of them."
        )
    if lines := divergence(actual, expected):
        if why:
            current().why = why
        raise CheckFailed(f"In {what}: " + "\n".join(lines))


def require(condition: object, message: str) -> None:
    """Fail the check with this message unless the condition holds."""
    if not condition:
        raise CheckFailed(message)


class Slips:
    """A log destination that keeps what a hook or a subscriber raised, which the runtime drops."""

    def __init__(self) -> None:
        self._errors: list[BaseException] = []

    def log_entry(self, entry: Entry) -> None:
        # The runtime writes these two from inside its `except`.
        dropped = entry.event in ("nanocore.hook.failed", "nanocore.subscriber.failed")
        if dropped and (error := sys.exception()):
            self._errors.append(error)

    def close(self) -> None:
        """There is nothing to let go of."""

    def raise_first(self) -> None:
        """Fail the check with the first, if there was any, at the line that raised it."""
        if self._errors:
            raise self._errors[0]
