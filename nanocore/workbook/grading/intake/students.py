"""Works out whose files are whose, in a folder or in a download from Canvas or Moodle."""

import contextlib
import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from nanocore.errors import NanocoreError
from nanocore.workbook.course.workbook import Workbook
from nanocore.workbook.grading.intake.files import File, in_folder, in_zip, is_clutter

_MOODLE = re.compile(r"(?P<name>.*?)_(?P<id>\d+)_assignsubmission_[a-z]+_?(?P<file>.*)")
_CANVAS = re.compile(
    r"(?P<name>.*?)(?P<late>_LATE)?_(?P<id>\d+)_(?:\d+_|(?=(?:text|link)\.html$))(?P<file>.+)"
)
_PAPERWORK = (".csv", ".db", ".ini", ".md", ".toml", ".txt", ".xlsx")

Listing = Callable[[], Iterable[File]]


@dataclass
class Student:
    name: str
    id: str = ""  # Canvas's user id, or Moodle's participant id.
    late: bool = False
    listings: list[tuple[str, Listing]] = field(default_factory=list)

    def files(self) -> Iterator[File]:
        """Their files, under the names that they gave them."""
        for own_name, listing in self.listings:
            for file in listing():
                yield replace(file, parts=(*filter(None, [own_name]), *file.parts[1:]))


@contextlib.contextmanager
def find_students(source: Path, book: Workbook, out: Path) -> Iterator[list[Student]]:
    """The class, in order of name. Their files can be read until the block ends."""
    if out.resolve() == source.resolve():
        raise NanocoreError(f"Give --out a folder of its own: {source} holds the submissions.")
    with contextlib.ExitStack() as held:
        if source.is_dir():
            paths = (path for path in source.iterdir() if path.resolve() != out.resolve())
            tops = {p.name: (p.is_dir(), partial(in_folder, p)) for p in paths}
            students = _group(tops)
        else:
            try:
                files = list(in_zip(held.enter_context(zipfile.ZipFile(source))))
            except (FileNotFoundError, zipfile.BadZipFile):
                raise NanocoreError(f"{source} is neither a folder nor a zip.") from None
            students = _group(_tops(_unwrapped(files, book)))
        if not students:
            raise NanocoreError(f"{source} holds no submissions.")
        if work := _one_persons_work([student.name for student in students], book):
            raise NanocoreError(
                f"{source} holds {work}, so it looks like one person's work. "
                "Give a folder that holds a folder or a zip for each student."
            )
        yield students


def _one_persons_work(names: Collection[str], book: Workbook) -> str | None:
    """The name that shows these are no class. A stray answer among students does not."""
    if "exercises" in names:
        return "exercises"
    work = [name for e in book.exercises for name in (e.id, e.file.name) if name in names]
    return work[0] if work and 2 * len(work) >= len(names) else None


def _unwrapped(files: list[File], book: Workbook) -> list[File]:
    """Zipping the class's folder puts everything one level down."""
    outer = {file.parts[0] for file in files}
    inner = {name for file in files for name in file.parts[1:2] if name}
    if len(outer) > 1 or len(inner) < 2 or _MOODLE.fullmatch(min(outer)):
        return files
    if _one_persons_work(inner, book):
        return files
    return [replace(file, parts=file.parts[1:]) for file in files if any(file.parts[1:])]


def _tops(files: list[File]) -> dict[str, tuple[bool, Listing]]:
    groups = defaultdict(list)
    for file in files:
        groups[file.parts[0]].append(file)
    return {top: (len(group[0].parts) > 1, group.copy) for top, group in groups.items()}


def _group(tops: Mapping[str, tuple[bool, Listing]]) -> list[Student]:
    students: dict[tuple[str, str], Student] = {}
    for top, (is_folder, listing) in sorted(tops.items()):
        if is_clutter(top):
            continue
        if found := _MOODLE.fullmatch(top) or (not is_folder and _CANVAS.fullmatch(top)):
            name, id, own_name = found["name"], found["id"], found["file"]
        elif is_folder:
            name, id, own_name = top, "", ""
        elif top.lower().endswith(_PAPERWORK):
            continue
        else:
            name, id, own_name = re.sub(r"(?i)\.zip$", "", top), "", top
        student = students.setdefault((name, id), Student(name, id))
        student.late |= bool(found and found.groupdict().get("late"))
        student.listings.append((own_name, listing))
    return sorted(students.values(), key=lambda student: (student.name.casefold(), student.id))
