"""The office's meter, as it ran on Monday. Leave this one as it is, and fix your own copy."""

from collections.abc import Iterator
from contextlib import contextmanager

from nanocore import log
from nanocore.log import Entry

HOUSE = "house"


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
