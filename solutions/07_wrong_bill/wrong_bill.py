"""Exercise 07: the wrong bill.

The meter kept the current name on itself, and every turn shares the one meter. While one chat
waited for the model, the next to begin overwrote its name.
"""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from nanocore import log
from nanocore.log import Entry

HOUSE = "house"
SCOPE = "billing.name"

# 1. Name the evidence


def first_wrong_charge(entries: list[Entry]) -> int | None:
    for index, entry in enumerate(entries):
        owner = entry.scope("nanocore.session.key") or HOUSE
        if entry.event == "billing.charged" and entry.fields["name"] != owner:
            return index
    return None


# 2. Write a test


async def test_overlapping_blocks_keep_their_own_names(make_meter: Callable[[], "Meter"]) -> None:
    meter = make_meter()

    async def chat(name: str, seconds: float, tokens: int) -> None:
        with meter.billing(name):
            await asyncio.sleep(seconds)  # The other block opens during this wait.
            log.log("nanocore.usage", total_tokens=tokens)

    with log.with_logger(meter):
        await asyncio.gather(chat("a", 1, 9000), chat("b", 2, 40))
    assert meter.bills == {"a": 9000, "b": 40}


# 3. Fix it


class Meter:
    def __init__(self) -> None:
        self.bills: dict[str, int] = {}

    @contextmanager
    def billing(self, name: str) -> Iterator[None]:
        with log.with_context(SCOPE, name):  # A scope belongs to the task, not to the meter.
            yield

    def log_entry(self, entry: Entry) -> None:
        if entry.event == "nanocore.usage":
            scope, tokens = entry.scope(SCOPE), entry.fields["total_tokens"]
            name = HOUSE if scope is None else scope
            self.bills[name] = self.bills.get(name, 0) + tokens
            log.log("billing.charged", name=name, tokens=tokens)

    def close(self) -> None:
        pass
