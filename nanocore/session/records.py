"""The lines of a session file, and how to read them when some are damaged."""

import codecs
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from nanocore.errors import NanocoreError, require_version
from nanocore.jsonl import WIDE_TEXT, append_lines, dump_line, load_line
from nanocore.messages import Json, Message, from_dict

FORMAT_VERSION = 1


class SessionError(NanocoreError):
    """A session cannot be read or written. Its file is left as it was."""


@dataclass(frozen=True, slots=True)
class MetadataRecord:
    line: int
    key: str
    created_at: str
    metadata: Json
    last_consolidated: int  # How many messages the summary in `metadata` stands for.
    kept: int | None = None  # How many of the messages just above this line it does not.


@dataclass(frozen=True, slots=True)
class MessageRecord:
    line: int
    message: Message
    command: bool = False  # A command or its answer: stored, but never sent to the model.
    latency_ms: int | None = None


@dataclass(frozen=True, slots=True)
class DamagedLine:
    line: int
    reason: str


Line = MetadataRecord | MessageRecord | DamagedLine


def read_records(data: bytes, path: Path, first_line: int = 1) -> list[Line]:
    """Read line by line, so that damage costs only the line it is in."""
    if first_line == 1 and data.startswith(WIDE_TEXT):
        raise SessionError(f"{path} is UTF-16 or UTF-32 text. Save it as UTF-8.")
    records: list[Line] = []
    for number, line in enumerate(data.splitlines(), start=first_line):
        if line.removeprefix(codecs.BOM_UTF8).strip():
            try:
                records.append(_record(number, load_line(line), path))
            except ValueError as damage:
                records.append(DamagedLine(number, str(damage)))
    return records


def check_version(header: Json, path: Path) -> None:
    version = header.get("version", FORMAT_VERSION)  # nanobot's files have none.
    require_version(1 if version == "1" else version, FORMAT_VERSION, path, SessionError)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failed write, usually a full disk, into an error that says what is safe."""
    try:
        yield
    except OSError as error:
        report = f"Cannot write {path}: {error.strerror}. What was stored before is intact."
        raise SessionError(report) from error


def append(path: Path, records: Iterable[Json]) -> bytes:
    """Append to a session or a checkpoint, and return the bytes that were written."""
    with writing(path):
        return append_lines(path, b"".join(map(dump_line, records)))


def set_aside(path: Path, folder_name: str) -> Path:
    """Move a file into a folder beside it, under the first number that is free."""
    folder = path.with_name(folder_name)
    names = (folder / f"{path.stem}.{number}.jsonl" for number in count(1))
    with writing(folder):
        folder.mkdir(exist_ok=True)
        return path.rename(next(name for name in names if not name.exists()))


def _record(line: int, data: Json, path: Path) -> Line:
    if data.get("_type") != "metadata":
        latency_ms = data.get("latency_ms")
        return MessageRecord(line, from_dict(data), bool(data.get("_command")), latency_ms)
    check_version(data, path)
    match {"key": "", "created_at": "", "metadata": {}, "last_consolidated": 0} | data:
        case {"key": str(key), "metadata": dict(metadata), "last_consolidated": int(n)} as found:
            kept = max(data["kept"], 0) if isinstance(data.get("kept"), int) else None
            return MetadataRecord(line, key, str(found["created_at"]), metadata, max(n, 0), kept)
    raise ValueError("metadata of the wrong shape")
