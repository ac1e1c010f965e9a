"""Places for entries to go: a file, memory, or several at once."""

import threading
from collections import deque
from pathlib import Path

from nanocore.jsonl import append_lines
from nanocore.log.entry import Entry, Logger, deliver, report_failure


class JsonlLogger:
    """Appends one JSON object a line. Nothing is buffered, so a crash loses no entry."""

    def __init__(self, path: Path | str) -> None:
        from pydantic_core import to_json  # Slow to import, and several times quicker than `json`.

        self._to_json, self.path = to_json, Path(path)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        append_lines(self.path, b"")  # Ends a line that an earlier crash left open.
        self._file = self.path.open("ab", buffering=0)

    def log_entry(self, entry: Entry) -> None:
        self._file.write(self._to_json(entry.to_dict(), fallback=str) + b"\n")

    def close(self) -> None:
        self._file.close()


class ViewLogger:
    """Keeps the newest `capacity` entries in memory, for a viewer or a test."""

    def __init__(self, capacity: int = 10_000) -> None:
        self._entries: deque[Entry] = deque(maxlen=capacity)
        self.total = 0  # Counts the entries that have been pushed out, too.
        self._lock = threading.Lock()  # A viewer reads from a thread of its own.

    @property
    def entries(self) -> list[Entry]:
        return self.snapshot()[0]

    def snapshot(self) -> tuple[list[Entry], int]:
        """`entries` and `total`, as they were at one and the same moment."""
        with self._lock:
            return list(self._entries), self.total

    def log_entry(self, entry: Entry) -> None:
        with self._lock:
            self._entries.append(entry)
            self.total += 1

    def close(self) -> None:
        pass


class TeeLogger:
    """Gives each entry to several destinations. One that fails does not starve the rest."""

    def __init__(self, *loggers: Logger) -> None:
        self._loggers = loggers

    def log_entry(self, entry: Entry) -> None:
        for logger in self._loggers:
            deliver(logger, entry)

    def close(self) -> None:
        for logger in self._loggers:
            try:
                logger.close()
            except Exception as failure:
                report_failure(logger, failure)


discard: Logger = TeeLogger()
