"""From the lines of a log file back to entries, one line in memory at a time."""

import codecs
from collections.abc import Iterator
from datetime import UTC, datetime
from io import BufferedReader
from pathlib import Path

from nanocore.errors import NanocoreError, require_version
from nanocore.jsonl import WIDE_TEXT, load_line
from nanocore.log.entry import LOG_FORMAT, Entry
from nanocore.messages import Json

MAX_LINE_BYTES = 32 * 2**20
LAST_TIME = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


class LogError(NanocoreError):
    """A file cannot be read as a log, or a question about one makes no sense."""


class LogFile:
    """The entries of a file. Each loop over it reads the file afresh, and recounts the damage."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        self.damaged = 0  # How many lines were skipped.
        self.first_damage = ""  # Such as "line 7: not valid JSON".

    def __iter__(self) -> Iterator[Entry]:
        self.damaged, self.first_damage, found = 0, "", False
        with open_log(self.path) as file:
            for number, line in enumerate(read_lines(file), start=1):
                try:
                    entry = parse_line(line, self.path, first=not found)
                except ValueError as damage:
                    self.damaged += 1
                    self.first_damage = self.first_damage or f"line {number}: {damage}"
                    continue
                if entry:
                    found = True
                    yield entry
        if self.damaged and not found:
            raise LogError(
                f"{self.path} holds no log entry ({self.first_damage}). "
                "A log has one JSON object on each line."
            )


def open_log(path: Path) -> BufferedReader:
    """Open a file for `read_lines`, or say why it cannot be a log."""
    if path.is_dir():
        raise LogError(f"{path} is a folder. Name a log file, such as one under WORKSPACE/logs.")
    try:
        file = path.open("rb")
    except OSError as error:
        raise LogError(f"Cannot read {path}: {error.strerror}.") from error
    if file.peek(4).startswith(WIDE_TEXT):
        file.close()
        raise LogError(f"{path} is UTF-16 or UTF-32 text. Save it as UTF-8.")
    return file


def read_lines(file: BufferedReader) -> Iterator[bytes]:
    """Yield each line with its ending. Of one that is too long, only enough to tell that it is."""
    while line := file.readline(MAX_LINE_BYTES + 1):
        if len(line) <= MAX_LINE_BYTES:
            yield from line.splitlines(keepends=True)
            continue
        rest = line
        while rest and not rest.endswith(b"\n"):
            rest = file.readline(2**16)
        yield line + rest[-1:]


def parse_line(line: bytes, path: Path, *, first: bool) -> Entry | None:
    """Return a line's entry, or None if it is blank. Damage raises ValueError with the reason.

    `first` says that no entry has been found yet, so the file may be of another kind altogether.
    """
    if len(line) > MAX_LINE_BYTES:
        raise ValueError(f"longer than {MAX_LINE_BYTES // 2**20} MiB")
    if not line.removeprefix(codecs.BOM_UTF8).strip():
        return None
    record = load_line(line)
    if first and (record.get("_type") == "metadata" or "role" in record):
        raise LogError(f"{path} is a session file, not a log. Open it with `nanocore session`.")
    entry = _entry(record)
    if entry.event == "nanocore.runtime.started":
        require_version(entry.fields.get("log_format", 1), LOG_FORMAT, path, LogError)
    return entry


def _entry(record: Json) -> Entry:
    match record:
        case {"time": str(time), "event": str(event), "fields": dict(fields), "context": [*scopes]}:
            if all(isinstance(scope, str) for scope in scopes):
                return Entry(_seconds(time), event, fields, tuple(scopes))
    raise ValueError("not an entry with a time, an event, fields and a context")


def _seconds(text: str) -> float:
    try:
        time = datetime.fromisoformat(text.upper())
    except ValueError:
        raise ValueError("the time is not in RFC 3339 form") from None
    seconds = (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
    if not 0 <= seconds < LAST_TIME:
        raise ValueError("the time is out of range")
    return seconds
