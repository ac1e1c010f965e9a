"""One log entry, and the two methods that make something a destination for entries."""

import sys
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, Protocol

from nanocore.security.terminal import printable

LOG_FORMAT = 1


@dataclass(frozen=True)
class Entry:
    time: float  # Seconds since the epoch.
    event: str  # A stable dotted name, such as "nanocore.tool.finished".
    fields: dict[str, Any]  # Scalars, lists and nested maps.
    context: tuple[str, ...] = ()  # Scopes such as "nanocore.turn.id=209b1e14", outermost first.

    def scope(self, name: str) -> str | None:
        """The value of the innermost scope with this name, if the entry is inside one."""
        pairs = (scope.partition("=") for scope in reversed(self.context))
        return next((value for key, _, value in pairs if key == name), None)

    def to_dict(self) -> dict[str, Any]:
        """The entry as a line of a log file."""
        second, microsecond = divmod(round(self.time * 1_000_000), 1_000_000)
        return {
            "time": f"{_date_and_time(second)}.{microsecond:06}Z",
            "event": self.event,
            "fields": self.fields,
            "context": list(self.context),
        }


@lru_cache(maxsize=1)  # Entries come in bursts, and this is the slow part of writing one.
def _date_and_time(second: int) -> str:
    return datetime.fromtimestamp(second, UTC).isoformat().removesuffix("+00:00")


class Logger(Protocol):
    def log_entry(self, entry: Entry) -> None:
        """Take one entry. Other destinations get the same object, so leave it unchanged."""

    def close(self) -> None:
        """Write out what is buffered and let go of any file."""


_reported: list[Logger] = []


def deliver(logger: Logger, entry: Entry) -> None:
    """Hand an entry over. A broken destination must not break the turn that it is watching."""
    try:
        logger.log_entry(entry)
    except Exception as failure:
        report_failure(logger, failure)


def report_failure(logger: Logger, failure: Exception) -> None:
    """Report on stderr, since the log itself is what failed, and once for each destination."""
    if not any(logger is known for known in _reported):
        _reported.append(logger)
        report = f"nanocore: the log destination {type(logger).__name__} failed: {failure!r}"
        print(printable(report), file=sys.stderr)
