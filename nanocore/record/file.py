"""A record as JSON Lines: a header, and then a line for each moment, so a crash costs one line."""

import hashlib
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, get_args

from filelock import BaseFileLock, FileLock, Timeout
from pydantic import TypeAdapter, ValidationError

from nanocore.atomic import write_whole
from nanocore.errors import NanocoreError, require_version
from nanocore.jsonl import WIDE_TEXT, append_lines, dump_line, load_line
from nanocore.messages import Json, Message, from_dict
from nanocore.record.disk import Disk
from nanocore.record.moments import Crashed, Files, Moment, Request, Response, StateStart
from nanocore.record.record import Record
from nanocore.record.recorder import Recorder
from nanocore.record.repeats import MAX_ITEMS, Restorer, Shortener
from nanocore.security.terminal import printable

VERSION = 1
MAX_BYTES = 200_000_000

_NAMES = {k: re.sub(r"\B([A-Z])", r"_\1", k.__name__).lower() for k in get_args(Moment)}
_KINDS = {name: kind for kind, name in _NAMES.items()}
_REPEATED = ("messages", "tools", "body", "files")

R = TypeVar("R", bound=Recorder)
OnDamage = Callable[[str], object]


class RecordError(NanocoreError):
    """A file that cannot be read as a record, or should not be written over."""


def save(record: Record, path: Path | str) -> None:
    """Write a record. It may take the place of another record, but of no other kind of file."""
    path = Path(path)
    if path.exists() and path.stat().st_size and not is_record(path):
        raise RecordError(f"{path} is there already, and is no record. Choose another name.")
    write_whole(path, dumps(record))


def dumps(record: Record) -> bytes:
    shortener = Shortener()
    return _header(record) + b"".join(_encode(moment, shortener) for moment in record.moments)


def load(path: Path | str, on_damage: OnDamage = lambda _: None) -> Record:
    """Read a record. A damaged line is skipped, and `on_damage` is told which."""
    return _Reader().read(Path(path), on_damage)


def record_to(
    path: Path,
    name: str = "",
    settings: Json | None = None,
    kind: type[R] = Recorder,  # type: ignore[assignment]
) -> R:
    """A recorder on real time that writes each moment at once, after what the file already has."""
    reader, lock = _Reader(), _sole_writer(path)
    if path.exists() and path.stat().st_size:
        so_far = reader.read(path, lambda _: None)
        if so_far.time != "real":
            raise RecordError(f"{path} is the record of another kind of run. Choose another name.")
    else:
        so_far = Record(time="real", name=name, settings=settings or {})
        path.touch(mode=0o600)  # It holds whole conversations.
        path.write_bytes(_header(so_far))
    shortener = Shortener(max(reader.restorer.lists, default=0))

    def write(moment: Moment) -> None:
        if lock.is_locked:
            try:
                append_lines(path, _encode(moment, shortener))
            except OSError as error:  # A full disk must not fail the turn that is being watched.
                lock.release()
                print(printable(f"nanocore: {path} ends here: {error.strerror}"), file=sys.stderr)

    recorder = kind(time.perf_counter, so_far, write)
    if any(turn.of(StateStart) and turn.outcome == "running" for turn in so_far.turns.values()):
        recorder.add(Crashed())
    return recorder


def _sole_writer(path: Path) -> BaseFileLock:
    """Two writers would give the same numbers to different things."""
    digest = hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:20]
    lock = FileLock(Path(tempfile.gettempdir(), f"nanocore-{digest}.lock"), thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise RecordError(f"Something else is recording to {path}. Choose another name.") from None
    return lock


def is_record(path: Path) -> bool:
    return first_line(path).get("_type") == "record"


def first_line(path: Path) -> Json:
    """The first object of a JSON Lines file, which says what kind of file it is."""
    with path.open("rb") as file:
        start = file.read(1_000_000).removeprefix(b"\xef\xbb\xbf").lstrip()
    try:
        return load_line(start.partition(b"\n")[0])
    except ValueError:
        return {}


def _header(record: Record) -> bytes:
    about = {name: value for name, value in vars(record).items() if name != "moments"}
    return dump_line({"_type": "record", "version": VERSION, **about})


def _encode(moment: Moment, shortener: Shortener) -> bytes:
    data = {"kind": _NAMES[type(moment)], **vars(moment)}
    match moment:
        case Response():
            data["reply"] = asdict(moment.reply)
        case Crashed() | Files():
            disk = data.pop("disk")
            data["session_files"] = disk.session_files
            data["files"] = {
                name: content.decode("utf-8", "surrogateescape").split("\n")
                for name, content in disk.files.items()
            }
    data |= {name: shortener.shorten(data[name]) for name in _REPEATED if name in data}
    return dump_line(data)


class _Reader:
    def __init__(self) -> None:
        self.restorer = Restorer()
        self._messages: dict[int, Message] = {}  # Requests share them, as they did when written.

    def read(self, path: Path, on_damage: OnDamage) -> Record:
        record, moments = _read_header(path), []
        lines = enumerate(path.read_bytes().removeprefix(b"\xef\xbb\xbf").split(b"\n"), start=1)
        for number, line in [(number, line) for number, line in lines if line.strip()][1:]:
            try:
                moments.append(self._decode(load_line(line)))
            except OverflowError:
                raise RecordError(f"{path} repeats more than {MAX_ITEMS:,} messages.") from None
            except (ValidationError, LookupError, TypeError, AttributeError, RecursionError):
                on_damage(f"line {number} is not a moment, and is left out")
            except ValueError as reason:
                on_damage(f"line {number} is {reason}, and is left out")
        return replace(record, moments=tuple(moments))

    def _decode(self, data: Json) -> Moment:
        kind = _KINDS[data.pop("kind")]
        data |= {name: self.restorer.restore(data[name]) for name in _REPEATED if name in data}
        if kind in (Crashed, Files):
            files = {
                name: "\n".join(lines).encode("utf-8", "surrogateescape")
                for name, lines in data.pop("files").items()
            }
            data["disk"] = vars(Disk(files, data.pop("session_files")))
        moment: Moment = _adapter(kind).validate_python(data | {"messages": ()})
        if isinstance(moment, Request):
            return replace(moment, messages=tuple(map(self._message, data["messages"])))
        return moment

    def _message(self, data: Json) -> Message:
        if id(data) not in self._messages:
            self._messages[id(data)] = from_dict(data)
        return self._messages[id(data)]


def _read_header(path: Path) -> Record:
    if path.stat().st_size > MAX_BYTES:
        raise RecordError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes.")
    with path.open("rb") as file:
        if file.read(4).startswith(WIDE_TEXT):
            raise RecordError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    header = first_line(path)
    if header.get("_type") != "record":
        raise RecordError(f"{path} is no record: its first line is not a record's header.")
    require_version(header.get("version"), VERSION, path, RecordError)
    try:
        record: Record = _adapter(Record).validate_python(header | {"moments": ()})
    except ValidationError:
        raise RecordError(f"{path} has a damaged header.") from None
    return record


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
