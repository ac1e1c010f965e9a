"""Picks the files that an assignment asks for out of whatever a student handed in."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from nanocore.workbook.course.exercise import MAX_SOURCE_BYTES, Exercise
from nanocore.workbook.grading.intake.files import COPY, EMPTY, File, Refused, unpacked

MAX_VERSIONS = 20  # Of one answer.

# `nanocore update` puts a corrected question in essay.corrected.md, or in essay.corrected.2.md.
_NAME = re.compile(rf"(\w+(\.corrected)?)(?(2)(?:\.\d+)?){COPY}(\.[a-z]+)(?:\.txt)?")


@dataclass(frozen=True)
class Wanted:
    """A file to look for."""

    key: str
    stems: tuple[str, ...]
    suffixes: tuple[str, ...]
    home: str  # The name of the folder that it belongs in.
    is_untouched: Callable[[bytes], bool] = lambda source: not source.strip()
    max_bytes: int = MAX_SOURCE_BYTES  # One more is kept, to show that it is too large.
    keeps_all: bool = False  # Whether to keep the attempts that were not chosen.
    endings: tuple[str, ...] = ()  # A file that ends so could be it, whatever else it is called.

    @classmethod
    def answer_to(cls, exercise: Exercise) -> "Wanted":
        stems = (exercise.file.stem.lower(), exercise.id.lower())
        return cls(exercise.id, stems, (".py",), exercise.file.parent.name, exercise.is_untouched)


@dataclass(frozen=True)
class Chosen:
    file: str
    source: bytes
    rivals: tuple[str, ...] = ()  # Different files that are as likely to be meant.
    passed_over: tuple[str, ...] = ()  # Different files that are less likely.
    others: tuple["Chosen", ...] = ()  # Every other attempt, if all are kept.

    @property
    def content(self) -> tuple[object, ...]:
        """The same for two answers that can only differ in their files' names."""
        sources = frozenset(each.source for each in self.others) - {self.source}
        return self.source, sources, bool(self.rivals), bool(self.passed_over)


@dataclass(frozen=True)
class Work:
    """All that grading needs of a submission."""

    answers: Mapping[str, Chosen] = field(default_factory=dict)  # By the key of what was wanted.
    refusal: str = ""  # Why nothing could be read.
    unread: Sequence[str] = ()  # Why a part could not.
    is_whole: bool = True  # False if an answer could be in what was not read.
    misnamed: Mapping[str, str] = field(default_factory=dict)  # Such as `one_final.py`, by key.
    sought: Sequence[str] = ()  # The keys of all that was looked for.

    def content(self, keys: Iterable[str]) -> list[object]:
        return [self.answers[key].content if key in self.answers else None for key in keys]

    def attempts(self, wanted: Iterable[Wanted]) -> dict[str, bytes]:
        found = (
            (each, self.answers[each.key].source) for each in wanted if each.key in self.answers
        )
        return {each.key: source for each, source in found if not each.is_untouched(source)}

    def adds_to(self, earlier: Iterable["Work"], wanted: Sequence[Wanted]) -> bool:
        """Whether it has an attempt at one of these files that no earlier work had."""
        had = {source for work in earlier for source in work.attempts(wanted).values()}
        return not had.issuperset(self.attempts(wanted).values())

    def is_same_as(self, other: "Work") -> bool:
        """They may differ in which answers were looked for."""
        both = set(self.sought) & set(other.sought)
        return (self.refusal, self.is_whole) == (other.refusal, other.is_whole) and (
            self.content(both) == other.content(both)
        )


def find_answers(files: Iterable[File], wanted: Sequence[Wanted]) -> Work:
    try:
        return _find(files, wanted)
    except Refused as refusal:
        return Work(refusal=str(refusal))
    except Exception as error:  # A damaged zip can raise nearly anything.
        return Work(refusal=f"It could not be read: {error}")


def _find(files: Iterable[File], wanted: Sequence[Wanted]) -> Work:
    found: dict[Wanted, list[tuple[File, bytes]]] = defaultdict(list)
    seen, strays = [], []
    for file in unpacked(files):
        seen.append(file)
        meant = [] if file.fault else _could_be(file, wanted)
        strays += [] if meant else [file]
        for each in meant:
            if len(found[each]) == MAX_VERSIONS:
                raise Refused(f"It has more than {MAX_VERSIONS} of {file.parts[-1]}.")
            with file.open() as content:
                found[each].append((file, content.read(each.max_bytes + 1)))
    is_own = _ownership(seen)
    answers = {}
    for each, versions in found.items():
        if own := [version for version in versions if is_own(version[0])]:
            answers[each.key] = _choose(each, own)
    faulty = [file for file in seen if file.fault]
    unread = [f"{file.path} {file.fault}." for file in faulty[:3]]
    if not answers:
        names = [file.path for file in seen if file.parts and file.parts[-1]]
        held = ", ".join(names[:3]) + (f" and {len(names) - 3} more" if names[3:] else "")
        nothing = f"No exercise's file was found. It holds {held or 'nothing'}."
        raise Refused(unread[0] if unread else nothing)
    is_whole = all(file.fault == EMPTY for file in faulty)
    misnamed = _misnamed(filter(is_own, strays), wanted)
    return Work(answers, "", unread, is_whole, misnamed, [each.key for each in wanted])


def _could_be(file: File, wanted: Sequence[Wanted]) -> list[Wanted]:
    if not (name := _NAME.fullmatch(file.path.rpartition("/")[2].lower())):
        return []
    # In an exercise's own folder, a file that is named like another's answer is not that answer.
    home = [each for each in wanted if _is_at_home(file, each) and each.home == each.key]
    return [each for each in home or wanted if name[1] in each.stems and name[3] in each.suffixes]


def _misnamed(files: Iterable[File], wanted: Sequence[Wanted]) -> dict[str, str]:
    found = {}
    for file in files:
        name = re.sub(r"[ -]", "_", file.path.rpartition("/")[2].lower())
        for each in wanted:
            stem = each.stems[0]
            is_like = stem in name and re.search(rf"(?<![a-z]){re.escape(stem)}(?![a-z]).*\.", name)
            if is_like or name.endswith(each.endings):
                found[each.key] = file.path
    return found


def _is_at_home(file: File, wanted: Wanted) -> bool:
    return len(file.parts) > 1 and file.parts[-2].lower() == wanted.home.lower()


def _ownership(files: Sequence[File]) -> Callable[[File], bool]:
    """Tells the student's own files from a library's, and from those of a clone of nanocore."""
    packages = {file.parts[:-1] for file in files if file.parts[-1:] == ("__init__.py",)}
    roots = {f.parts[: f.parts.index("exercises")] for f in files if "exercises" in f.parts}
    borrowed = {
        (*root, name) for root in roots for name in ("solutions", "tests", "docs", "lessons")
    }

    def is_own(file: File) -> bool:
        is_library = all(file.parts[:-up] in packages for up in (1, 2)) and len(file.parts) > 2
        if is_library and "exercises" not in file.parts:
            return False
        return not any(file.parts[: len(top)] == top for top in borrowed)

    return is_own


def _choose(wanted: Wanted, found: list[tuple[File, bytes]]) -> Chosen:
    """An attempt beats a scaffold, then its own folder any other, then fewer zips more."""

    def rank(file: File, source: bytes) -> tuple[bool, bool, int]:
        return wanted.is_untouched(source), not _is_at_home(file, wanted), file.depth

    versions: dict[tuple[bytes, ...], tuple[File, bytes]] = {}
    for file, source in sorted(found, key=lambda each: rank(*each)):
        versions.setdefault(tuple(source.splitlines()), (file, source))
    best, *others = versions.values()
    attempts = [each for each in others if not wanted.is_untouched(each[1])]
    rivals = tuple(each[0].path for each in attempts if rank(*each) == rank(*best))
    passed_over = tuple(each[0].path for each in attempts if rank(*each) != rank(*best))
    rest = (each for each in found if wanted.keeps_all and each[0] is not best[0])
    kept = (Chosen(file.path, source) for file, source in rest if not wanted.is_untouched(source))
    return Chosen(best[0].path, best[1], rivals, passed_over, tuple(kept))
