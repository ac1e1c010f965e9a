"""Works out whose files are whose, in a folder or in a download from Canvas or Moodle."""

import contextlib
import re
import unicodedata
import zipfile
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Literal

from nanocore.errors import NanocoreError
from nanocore.workbook.course.workbook import Workbook
from nanocore.workbook.grading.intake.files import COPY, File, in_folder, in_zip, is_clutter

# The id is a participant's or a group's. The default group has none.
_MOODLE = re.compile(r"(?P<name>.*?)(?:_(?P<id>\d+))?_assignsubmission_[a-z]+_?(?P<file>.*)")
_UPLOAD = r"_(?:(?P<upload>\d+)_|(?=(?:text|link)\.html$))(?P<file>.+)"
_ANONYMOUS = re.compile(rf"(?P<late>LATE_)?(?P<name>anon)_(?P<id>[A-Za-z0-9]{{5}}){_UPLOAD}")
_CANVAS = re.compile(rf"(?P<name>.*?)(?P<late>_LATE)?_(?P<id>\d+){_UPLOAD}")
_PAPERWORK = (".csv", ".db", ".ini", ".md", ".toml", ".txt", ".xlsx")

Listing = Callable[[], Iterable[File]]


@dataclass(frozen=True, eq=False)
class Student:
    """One person or one team. They are their id, if they have one, and the name is only a label."""

    name: str
    id: str = ""  # From the LMS.
    late: bool = False
    lms: Literal["", "canvas", "moodle"] = ""  # Whose download their work came in.
    upload: str = ""  # Canvas's name for their zip.
    is_member: bool = False  # One of a team, who is marked apart. A team may have the same id.
    former: Sequence[str] = ()  # Names that they had before.

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Student) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    @property
    def key(self) -> str:
        kind = "member" if self.is_member else "id"
        return f"{kind} {self.id}" if self.id else f"name {self.name}"

    @property
    def label(self) -> str:
        return f"{self.name} ({self.id})" if self.id else self.name

    @property
    def order(self) -> tuple[str, str, str]:
        return self.name.casefold(), self.id, self.name


@dataclass
class Submission:
    student: Student
    listings: list[tuple[str, Listing]] = field(default_factory=list)
    number: int = 0  # Canvas's for their newest file.

    @property
    def order(self) -> float:
        """Higher for later work. Canvas numbers its files, and Moodle only dates them."""
        if self.student.lms == "moodle":
            with contextlib.suppress(OSError):
                return max((file.changed for file in self.files()), default=0)
        return self.number

    def files(self) -> Iterator[File]:
        """Their files, under the names that they gave them."""
        for own_name, listing in self.listings:
            for file in listing():
                yield replace(file, parts=(*filter(None, [own_name]), *file.parts[1:]))


@contextlib.contextmanager
def find_submissions(source: Path, book: Workbook, out: Path) -> Iterator[list[Submission]]:
    """The class, in order of name. Their files can be read until the block ends."""
    if out.resolve() == source.resolve():
        raise NanocoreError(f"Give --out a folder of its own: {source} holds the submissions.")
    with contextlib.ExitStack() as held:
        if source.is_dir():
            paths = (path for path in source.iterdir() if path.resolve() != out.resolve())
            tops = {p.name: (p.is_dir(), partial(in_folder, p)) for p in paths}
            found = _group(tops)
        else:
            try:
                files = list(in_zip(held.enter_context(zipfile.ZipFile(source))))
            except (FileNotFoundError, zipfile.BadZipFile):
                raise NanocoreError(f"{source} is neither a folder nor a zip.") from None
            found = _group(_tops(_unwrapped(files, book)))
        if not found:
            raise NanocoreError(f"{source} holds no submissions.")
        if work := _one_persons_work([each.student.name for each in found], book):
            raise NanocoreError(
                f"{source} holds {work}, so it looks like one person's work. "
                "Say whose it is with --as, or give a folder with a folder or zip for each student."
            )
        yield found


def canvas_number(name: str) -> int:
    return int(parts["upload"] or 0) if (parts := _canvas(name)) else 0


def _one_persons_work(names: Collection[str], book: Workbook) -> str | None:
    """The name that shows these are no class. A stray answer among students does not."""
    if own := {"exercises", "submission.json"}.intersection(names):
        return min(own)
    work = sorted({name for e in book.exercises for name in (e.id, e.file.name) if name in names})
    return work[0] if work and 2 * len(work) >= len(names) else None


def _unwrapped(files: list[File], book: Workbook) -> list[File]:
    """Zipping the class's folder puts everything one level down."""
    outer = {file.parts[0] for file in files}
    inner = {name for file in files for name in file.parts[1:2] if name}
    if len(outer) != 1 or _MOODLE.fullmatch(min(outer)) or _one_persons_work(inner, book):
        return files
    if len(inner) < 2 and not any(_MOODLE.match(name) or _canvas(name) for name in inner):
        return files
    return [replace(file, parts=file.parts[1:]) for file in files if any(file.parts[1:])]


def _tops(files: list[File]) -> dict[str, tuple[bool, Listing]]:
    groups = defaultdict(list)
    for file in files:
        groups[file.parts[0]].append(file)
    return {top: (len(group[0].parts) > 1, group.copy) for top, group in groups.items()}


def _group(tops: Mapping[str, tuple[bool, Listing]]) -> list[Submission]:
    found: dict[Student, Submission] = {}
    names = {top: unicodedata.normalize("NFC", top) for top in sorted(tops) if not is_clutter(top)}
    from_canvas = _from_canvas({name: tops[top][0] for top, name in names.items()})
    for top, name in names.items():
        is_folder, listing = tops[top]
        if parts := _MOODLE.fullmatch(name):
            student = Student(parts["name"], parts["id"] or "", lms="moodle")
        elif parts := from_canvas.get(name):
            is_zip = not is_folder and name.lower().endswith(".zip")
            late, upload = bool(parts["late"]), name if is_zip else ""
            student = Student(parts["name"], parts["id"], late, "canvas", upload)
        elif is_folder:
            student = Student(name)
        elif name.lower().endswith(_PAPERWORK):
            continue
        else:
            student = Student(re.sub(r"(?i)\.zip$", "", name))
        submission = found.setdefault(student, Submission(student))
        first = submission.student
        submission.student = replace(
            first, late=first.late or student.late, upload=first.upload or student.upload
        )
        if student.lms == "canvas":
            submission.number = max(submission.number, canvas_number(name))
        submission.listings.append((parts["file"] if parts else "" if is_folder else name, listing))
    return sorted(found.values(), key=lambda each: each.student.order)


def _canvas(name: str) -> re.Match[str] | None:
    return _ANONYMOUS.fullmatch(name) or _CANVAS.fullmatch(name)


def _from_canvas(is_folder: Mapping[str, bool]) -> dict[str, re.Match[str]]:
    """The names that Canvas made. `cs_101_2026_bo.zip` looks like one, until it has neighbours.

    In a real download a user has one name, and so has an upload, though it may have been unpacked.
    """
    found = {name: parts for name in is_folder if (parts := _canvas(name))}
    users, uploads = defaultdict(set), defaultdict(set)
    for name, parts in found.items():
        users[parts["id"]].add(parts["name"])
        if is_folder[name] or name.lower().endswith(".zip"):
            stem = re.sub(rf"{COPY}(\.zip)?$", "", parts["file"].lower())
            uploads[parts["id"], parts["upload"]].add(stem)
    doubted = {id for id, names in users.items() if len(names) > 1}
    doubted |= {id for (id, _), names in uploads.items() if len(names) > 1}
    return {name: parts for name, parts in found.items() if parts["id"] not in doubted}
