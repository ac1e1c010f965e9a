"""Exercise 07: the wrong bill. README.md has the task."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from nanocore import log
from nanocore.log import Entry

HOUSE = "house"

# 1. Name the evidence


def first_wrong_charge(entries: list[Entry]) -> int | None:
    """The index of the first `billing.charged` entry that charges the wrong name, if any does."""
    raise NotImplementedError


# 2. Write a test


async def test_the_right_name_is_charged(make_meter: Callable[[], "Meter"]) -> None:
    """Fails on the office's meter, and passes on one that keeps the contract."""
    raise NotImplementedError


# 3. Fix it


class Meter:
    """A log destination that charges tokens to names. README.md has its contract."""

    def __init__(self) -> None:
        self.bills: dict[str, int] = {}
        self._name = HOUSE

    @contextmanager
    def billing(self, name: str) -> Iterator[None]:
        """Charge this block's tokens to `name`."""
        outer, self._name = self._name, name
        try:
            yield
        finally:
            self._name = outer

    def log_entry(self, entry: Entry) -> None:
        if entry.event == "nanocore.usage":
            name, tokens = self._name, entry.fields["total_tokens"]
            self.bills[name] = self.bills.get(name, 0) + tokens
            log.log("billing.charged", name=name, tokens=tokens)

    def close(self) -> None:
        pass
