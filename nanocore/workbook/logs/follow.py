"""What a viewer shows: the newest entries, of a file that is still growing or of a ViewLogger."""

import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path

from nanocore.clock import random_id
from nanocore.log import Entry, ViewLogger
from nanocore.workbook.logs.reading import (
    MAX_LINE_BYTES,
    LogError,
    open_log,
    parse_line,
    read_lines,
)

CAPACITY = 10_000
LANDMARK_BYTES = 4096

Filter = Callable[[Iterable[Entry]], Iterable[Entry]]


@dataclass(frozen=True)
class Window:
    """The end of a log. Its entries are numbered, and the last is number `total`."""

    run: str  # Changes whenever the numbering starts again.
    entries: list[Entry]
    total: int
    damaged: int = 0
    problem: str = ""  # Why the log cannot be read just now.


class MemoryFollower:
    def __init__(self, logger: ViewLogger) -> None:
        self._logger = logger
        self._run = random_id()

    def window(self) -> Window:
        return Window(self._run, *self._logger.snapshot())


class FileFollower:
    """Reads only what was appended since last time. The file is not held open in between."""

    def __init__(self, path: Path, keep: Filter = iter, capacity: int = CAPACITY) -> None:
        self._path, self._keep, self._capacity = path, keep, capacity
        self._lock = threading.Lock()  # Each browser tab asks from its own thread.
        self._start_again()

    def window(self) -> Window:
        with self._lock:
            problem = ""
            try:
                self._catch_up()
            except (LogError, OSError) as error:
                problem = str(error)
            return Window(self._run, *self._newest.snapshot(), self._damaged, problem)

    def _start_again(self) -> None:
        self._run, self._newest = random_id(), ViewLogger(self._capacity)
        self._offset, self._landmark = 0, b""
        self._damaged, self._found = 0, False

    def _catch_up(self) -> None:
        with open_log(self._path) as file:
            # Size alone would miss a file that was emptied and has since grown past the old end.
            if self._bytes_before_offset(file) != self._landmark:
                self._start_again()
            file.seek(self._offset)
            try:
                for entry in self._keep(self._new_entries(file)):
                    self._newest.log_entry(entry)
            finally:
                self._landmark = self._bytes_before_offset(file)

    def _bytes_before_offset(self, file: BufferedReader) -> bytes:
        start = file.seek(max(0, self._offset - LANDMARK_BYTES))
        return file.read(self._offset - start)

    def _new_entries(self, file: BufferedReader) -> Iterator[Entry]:
        for line in read_lines(file):
            entry = None
            try:
                entry = parse_line(line, self._path, first=not self._found)
            except ValueError:
                if not line.endswith((b"\n", b"\r")):
                    return  # Not damaged, only unfinished. It is read again next time.
                self._damaged += 1
            # One read can hold several lines, and the end of a line that is too long is dropped.
            self._offset = file.tell() if len(line) > MAX_LINE_BYTES else self._offset + len(line)
            if entry:
                self._found = True
                yield entry
