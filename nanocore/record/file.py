"""A record as JSON Lines: a header, and then a line for each moment, so a crash costs one line."""

import hashlib
import os
import re
import sys
import tempfile
import time
from codecs import BOM_UTF8
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from filelock import BaseFileLock, FileLock, Timeout
from pydantic import TypeAdapter, ValidationError

from nanocore.atomic import write_whole
from nanocore.errors import NanocoreError, require_version
from nanocore.jsonl import WIDE_TEXT, append_lines, dump_line, load_line
from nanocore.messages import Json, Message, from_dict
from nanocore.record.moments import Crashed, Failure, Files, Moment, Request, Response, StateStart
from nanocore.record.record import Record
from nanocore.record.recorder import Recorder
from nanocore.record.repeats import MAX_ITEMS, Restorer, Shortener
from nanocore.security.terminal import printable

VERSION = 1
MAX_BYTES = 200_000_000
MAX_KEPT_CHARS = 100_000  # Of one string in a body, once the file is half full.

_NAMES = {k: re.sub(r"\B([A-Z])", r"_\1", k.__name__).lower() for k in Moment.__subclasses__()}
_KINDS = {name: kind for kind, name in _NAMES.items()}
_REPEATED = ("messages", "tools", "body", "files")
_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)

R = TypeVar("R", bound=Recorder)
OnDamage = Callable[[str], object]


class RecordError(NanocoreError):
    """A file that cannot be read as a record, or should not be written over."""


def save(record: Record, path: Path | str) -> None:
    """Write a record. It may take the place of another record, but of no other kind of file."""
    path = Path(path)
    if path.exists() and path.stat().st_size and not is_record(path):
        raise RecordError(f"{path} is there already, and is no record. Choose another name.")
    if len(content := dumps(record)) > MAX_BYTES:
        raise RecordError(f"{path} would be larger than the limit of {MAX_BYTES:,} bytes.")
    write_whole(path, content)


def dumps(record: Record) -> bytes:
    shortener = Shortener()
    return _header(record) + b"".join(_encode(moment, shortener) for moment in record.moments)


def load(path: Path | str, on_damage: OnDamage = lambda _: None) -> Record:
    """Read a record. A damaged line is skipped, and `on_damage` is told which."""
    return _read(Path(path), on_damage, Restorer())


def record_to(
    path: Path,
    name: str = "",
    settings: Json | None = None,
    kind: type[R] = Recorder,  # type: ignore[assignment]
) -> R:
    """A recorder on real time that writes each moment at once, after what the file already has."""
    writer = _Writer(path, Record(time="real", name=name, settings=settings or {}))
    so_far = writer.open()
    recorder = kind(time.perf_counter, so_far, writer.add)
    if any(turn.of(StateStart) and turn.outcome == "running" for turn in so_far.turns.values()):
        recorder.add(Crashed())
    return recorder


class _Writer:
    """Appends to a file, and keeps it a whole record that `load` will read."""

    def __init__(self, path: Path, empty: Record) -> None:
        self._path, self._empty, self._lock = path, empty, _sole_writer(path)
        self._unanswered: dict[int, Request] = {}

    def open(self) -> Record:
        """Go on from what the file has, or begin it."""
        restorer, path = Restorer(), self._path
        if not _size_of(path):
            path.touch(mode=0o600)  # It holds whole conversations.
            path.write_bytes(_header(so_far := self._empty))
        elif (so_far := _read(path, lambda _: None, restorer)).time != "real":
            raise RecordError(f"{path} is the record of another kind of run. Choose another name.")
        self._shortener = Shortener(max(restorer.lists, default=0), restorer.items)
        self._size = _size_of(path)
        return so_far

    def add(self, moment: Moment) -> None:
        if not self._lock.is_locked:
            return
        try:
            if _size_of(self._path) != self._size and not self._path.is_char_device():
                self._reopen()  # It was deleted, moved or edited.
            if not self._append(moment):
                full = (self._path.with_stem(f"{self._path.stem}.{n}") for n in count(1))
                aside = self._path.rename(next(path for path in full if not path.exists()))
                _tell(f"{self._path} was full. It is now {aside}, and a new one has begun.")
                self._reopen()
                self._append(moment)
        except (OSError, RecordError) as error:  # A full disk must not fail the watched turn.
            self._lock.release()
            _tell(f"{self._path} ends here: {getattr(error, 'strerror', error)}")
        if isinstance(moment, Request):
            self._unanswered[moment.number] = moment
        elif isinstance(moment, Response | Failure):
            self._unanswered.pop(moment.number, None)

    def _reopen(self) -> None:
        """An answer needs its request in the same file."""
        there = {request.number for request in self.open().of(Request)}
        for number in sorted(self._unanswered.keys() - there):
            self._append(self._unanswered[number])

    def _append(self, moment: Moment) -> bool:
        if isinstance(moment, Request) and self._size > MAX_BYTES // 2:
            moment = replace(moment, body=_without_attachments(moment.body))
        line = _encode(moment, self._shortener)
        if fits := self._size + len(line) < MAX_BYTES and self._shortener.items <= MAX_ITEMS:
            self._size += len(append_lines(self._path, line))
        return fits


def _without_attachments(data: Any) -> Any:
    """Images and files are what makes a body large. Its text is in the messages too."""
    if isinstance(data, dict):
        return {name: _without_attachments(inner) for name, inner in data.items()}
    if isinstance(data, list):
        return [_without_attachments(inner) for inner in data]
    is_large = isinstance(data, str) and len(data) > MAX_KEPT_CHARS
    return f"[{len(data):,} characters, left out]" if is_large else data


def _size_of(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _tell(text: str) -> None:
    print(printable(f"nanocore: {text}"), file=sys.stderr)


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
    with path.open("rb") as file:  # One that was saved as UTF-16 is told so by `load`.
        is_wide = b'{"_type": "record"' in file.read(80).replace(b"\0", b"")[:22]
    return is_wide or first_line(path).get("_type") == "record"


def first_line(path: Path) -> Json:
    """The first object of a JSON Lines file, which says what kind of file it is."""
    with path.open("rb") as file:
        start = file.read(1_000_000).removeprefix(BOM_UTF8).lstrip()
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


def _read(path: Path, on_damage: OnDamage, restorer: Restorer) -> Record:
    record, moments = _read_header(path), []
    messages: dict[int, Message] = {}  # Requests share them, as they did when written.
    lines = enumerate(path.read_bytes().removeprefix(BOM_UTF8).split(b"\n"), start=1)
    for number, line in [(number, line) for number, line in lines if line.strip()][1:]:
        try:
            moments.append(_decode(load_line(line), restorer, messages))
        except OverflowError:
            raise RecordError(f"{path} repeats more than {MAX_ITEMS:,} messages.") from None
        except (ValidationError, LookupError, TypeError, AttributeError, RecursionError):
            on_damage(f"line {number} is not a moment, and is left out")
        except ValueError as reason:
            on_damage(f"line {number} is {reason}, and is left out")
    return replace(record, moments=tuple(moments))


def _decode(data: Json, restorer: Restorer, messages: dict[int, Message]) -> Moment:
    kind = _KINDS[data.pop("kind")]
    data |= {name: restorer.restore(data[name]) for name in _REPEATED if name in data}
    if kind in (Crashed, Files):
        data["files"] = {
            name: "\n".join(lines).encode("utf-8", "surrogateescape")
            for name, lines in data["files"].items()
        }
        data["disk"] = {name: data[name] for name in ("files", "session_files")}
    moment: Moment = _adapter(kind).validate_python(data | {"messages": ()})
    if not isinstance(moment, Request):
        return moment
    messages |= {id(m): from_dict(m) for m in data["messages"] if id(m) not in messages}
    return replace(moment, messages=tuple(messages[id(m)] for m in data["messages"]))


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
