"""What a viewer shows: the newest entries, of a file that is still growing or of a ViewLogger."""

import threading
from collections.abc import Callable, Iterable, Iterator
from io import BufferedReader
from pathlib import Path

from nanocore.clock import random_id
from nanocore.log import Entry, ViewLogger
from nanocore.messages import Json
from nanocore.workbook.logs import reading
from nanocore.workbook.logs.printing import entry_record

CAPACITY = 10_000
PAGE_ENTRIES = 2_000
LANDMARK_BYTES = 4096

Filter = Callable[[Iterable[Entry]], Iterable[Entry]]


class Follower:
    """Numbers a logger's entries. Its `run` changes whenever the numbering starts again."""

    def __init__(self, logger: ViewLogger) -> None:
        self._run, self._newest = random_id(), logger

    def news(self, run: str = "", after: int = 0) -> Json:
        """What a page lacks if it has seen the first `after` entries of `run`."""
        entries, total = self._newest.snapshot()
        gone = total - len(entries)
        start = max(after if run == self._run else 0, gone, total - CAPACITY)
        page = [entry_record(entry) for entry in entries[start - gone :][:PAGE_ENTRIES]]
        news = {"run": self._run, "start": start, "entries": page, "total": total}
        return news | {"capacity": CAPACITY, "title": "In memory", "damaged": 0, "problem": ""}


class FileFollower(Follower):
    """Reads only what was appended since last time. The file is not held open in between."""

    def __init__(self, path: Path, keep: Filter = iter, capacity: int = CAPACITY) -> None:
        self._path, self._keep, self._capacity = path, keep, capacity
        self._lock = threading.Lock()  # Each browser tab asks from its own thread.
        self._start_again()

    def news(self, run: str = "", after: int = 0) -> Json:
        with self._lock:
            problem = ""
            try:
                self._catch_up()
            except (reading.LogError, OSError) as error:
                problem = str(error)
            about = {"title": self._path.name, "damaged": self._damaged, "problem": problem}
            return super().news(run, after) | about

    def _start_again(self) -> None:
        super().__init__(ViewLogger(self._capacity))
        self._offset, self._landmark = 0, b""
        self._damaged, self._found = 0, False

    def _catch_up(self) -> None:
        with reading.open_log(self._path) as file:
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
        for line in reading.read_lines(file):
            entry = None
            try:
                entry = reading.parse_line(line, self._path, first=not self._found)
            except ValueError:
                if not line.endswith((b"\n", b"\r")):
                    return  # Not damaged, only unfinished. It is read again next time.
                self._damaged += 1
            # One read can hold several lines, and the end of a line that is too long is dropped.
            is_cut = len(line) > reading.MAX_LINE_BYTES
            self._offset = file.tell() if is_cut else self._offset + len(line)
            if entry:
                self._found = True
                yield entry
