"""Lists what is in folders and zips, within limits. Nothing is extracted under its own name."""

import contextlib
import io
import os
import re
import shutil
import stat
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO

from nanocore.errors import NanocoreError

MB = 2**20
MAX_BYTES = 500 * MB  # Of one student's files, zips and their contents alike.
MAX_FILES = 20_000
MAX_ZIP_DEPTH = 3
MAX_INDEX_BYTES = 16 * MB  # A zip's table of contents. This is about 100,000 files.
EMPTY = "is empty"  # The one fault that cannot be hiding an answer.

# What browsers, file managers, Jupyter and Canvas add to the name of a second copy.
COPY = r"(?:-[0-9a-f]{8}-[0-9a-f-]{27}|[ +-]+(?:\d{1,3}|copy\d*)|[ +]?\(\d+\))*"

_CLUTTER = {"__macosx", "__pycache__", "node_modules", "site-packages", "venv"}
_OTHER_ARCHIVES = (".7z", ".rar", ".tar", ".tar.gz", ".tgz")


class Refused(NanocoreError):
    """Why one student's work cannot be read."""


@dataclass(frozen=True)
class File:
    parts: tuple[str, ...]
    size: int
    open: Callable[[], IO[bytes]]
    fault: str = ""  # Why it cannot be read, if it cannot.
    depth: int = 0  # How many of the student's zips it is inside.
    changed: float = 0  # When, in seconds since 1970.

    @property
    def path(self) -> str:
        return "/".join(self.parts)


def is_clutter(name: str) -> bool:
    return (name.startswith(".") and name != "..") or name.lower() in _CLUTTER


def in_folder(top: Path) -> Iterator[File]:
    """The files at or under `top`, with paths that start at its name. No link is followed."""
    if not top.is_dir():
        about = top.stat()
        yield File((top.name,), about.st_size, partial(io.FileIO, top), changed=about.st_mtime)
        return
    for folder, folders, names in os.walk(top, onerror=_raise):
        is_environment = "pyvenv.cfg" in names and "exercises" not in folders
        folders[:] = sorted(name for name in folders if not (is_clutter(name) or is_environment))
        for path in (Path(folder, name) for name in sorted(names) if not is_clutter(name)):
            about, parts = path.lstat(), path.relative_to(top.parent).parts
            if stat.S_ISREG(about.st_mode):
                yield File(parts, about.st_size, partial(io.FileIO, path), changed=about.st_mtime)
            elif path.suffix.lower() in (".py", ".zip"):
                yield File(parts, 0, io.BytesIO, "is a link, or not an ordinary file")


def loose_files(source: Path) -> Iterator[File]:
    """One student's folder, zip or file, under the names that they gave."""
    if not source.exists():
        raise NanocoreError(f"{source} is not there.")
    start = 1 if source.is_dir() else 0
    return (replace(file, parts=file.parts[start:]) for file in in_folder(source.resolve()))


def _raise(error: OSError) -> None:
    raise error


def in_zip(archive: zipfile.ZipFile) -> Iterator[File]:
    names = [(info, _name(info).replace("\\", "/")) for info in archive.infolist()]
    roots = [name.removesuffix("pyvenv.cfg") for _, name in names if name.endswith("/pyvenv.cfg")]
    environments = tuple(root + folder for root in roots[:10] for folder in ("bin/", "lib"))
    for info, name in names:
        parts = tuple(part for part in name.split("/") if part not in ("", "."))
        fault = ""
        if parts and (".." in parts or re.match(r"/|[A-Za-z]:/", name)):
            fault = "points outside its zip"
        elif not parts or any(map(is_clutter, parts)) or name.startswith(environments):
            continue
        elif stat.S_ISLNK(info.external_attr >> 16):
            fault = "is a link"
        elif info.flag_bits & 1:
            fault = "needs a password"
        elif info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            fault = "is not compressed in the usual way (deflate)"  # Others unpack without bound.
        folder = ("",) if name.endswith("/") else ()
        changed = 0 if folder else time.mktime((*info.date_time, 0, 0, -1))
        yield File(parts + folder, info.file_size, partial(archive.open, info), fault, 0, changed)


def _name(info: zipfile.ZipInfo) -> str:
    """`zip` and macOS write UTF-8 without setting the flag that says so."""
    if not info.flag_bits & 0x800:
        with contextlib.suppress(UnicodeError):
            return info.filename.encode("cp437").decode()
    return info.filename


class _ShortReads(io.BufferedRandom):
    """zipfile reads a table of contents in one call, and then takes long over every entry."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size and size > MAX_INDEX_BYTES:
            raise Refused("A zip lists too many files.")
        return super().read(size)


def unpacked(files: Iterable[File]) -> Iterator[File]:
    """One student's files, with each zip followed by its contents. Read each before the next.

    A zip with anything wrong in it gives one file with a `fault`, and none of its contents.
    """
    size = 0
    for count, file in enumerate(_with_contents(files), 1):
        size += file.size
        if size > MAX_BYTES or count > MAX_FILES:
            raise Refused(f"It unpacks to more than {MAX_BYTES // MB} MB or {MAX_FILES:,} files.")
        yield file


def _with_contents(files: Iterable[File]) -> Iterator[File]:
    for file in files:
        yield file  # First, so that its size is counted before it is opened.
        if file.path.lower().endswith(_OTHER_ARCHIVES):
            yield replace(file, fault="is an archive, but not a zip")
        elif file.path.lower().endswith(".zip") and not file.fault:
            yield from _contents(file)


def _contents(file: File) -> Iterator[File]:
    if file.depth == MAX_ZIP_DEPTH:
        yield replace(file, fault=f"is nested more than {MAX_ZIP_DEPTH} zips deep")
        return
    # It is copied first, because seeking within another zip unpacks that one again.
    with file.open() as source, tempfile.TemporaryFile(buffering=0) as raw:
        shutil.copyfileobj(source, raw)
        try:
            archive = zipfile.ZipFile(_ShortReads(raw))
        except zipfile.BadZipFile:
            yield replace(file, fault="is damaged, or is not a zip" if file.size else EMPTY)
            return
        with archive:
            inner = [
                replace(each, parts=file.parts + each.parts, depth=file.depth + 1)
                for each in in_zip(archive)
            ]
            yield from [each for each in inner if each.fault][:1] or _with_contents(inner)
