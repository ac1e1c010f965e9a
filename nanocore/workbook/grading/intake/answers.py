"""Picks a student's answer to each exercise out of whatever they handed in."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from nanocore.workbook.course.exercise import MAX_SOURCE_BYTES, Exercise
from nanocore.workbook.course.workbook import Workbook
from nanocore.workbook.grading.intake.files import File, Refused, unpacked

MAX_VERSIONS = 20  # Of one answer.

# What browsers, file managers, Jupyter and Canvas add to the name of a second copy.
_NAME = re.compile(r"(\w+)(?:[ -]+(?:\d+|copy\d*)| ?\(\d+\))*\.py(?:\.txt)?")


@dataclass(frozen=True)
class Chosen:
    file: str
    source: bytes
    rivals: tuple[str, ...] = ()  # Different files that are as likely to be meant.
    passed_over: tuple[str, ...] = ()  # Different files that are less likely.


def find_answers(files: Iterable[File], book: Workbook) -> dict[Exercise, Chosen]:
    """Raises `Refused` if the files cannot be read, or if none is an answer."""
    found: dict[Exercise, list[tuple[File, bytes]]] = defaultdict(list)
    packages, borrowed, names = set(), set(), []
    try:
        for file in unpacked(files):
            names += [file.path] if file.parts and file.parts[-1] else []
            if file.parts[-1:] == ("__init__.py",):
                packages.add(file.parts[:-1])
            if "exercises" in file.parts:  # A clone of the repository has these beside it.
                root = file.parts[: file.parts.index("exercises")]
                borrowed |= {(*root, "solutions"), (*root, "tests")}
            for exercise in _could_answer(file, book):
                if len(found[exercise]) == MAX_VERSIONS:
                    raise Refused(f"It has more than {MAX_VERSIONS} of {exercise.file.name}.")
                with file.open() as content:
                    found[exercise].append((file, content.read(MAX_SOURCE_BYTES + 1)))
    except Refused:
        raise
    except Exception as error:  # A damaged zip can raise nearly anything.
        raise Refused(f"It could not be read: {error}") from error
    answers = {}
    for exercise, versions in found.items():
        if own := [each for each in versions if _is_own(each[0], packages, borrowed)]:
            answers[exercise] = _choose(exercise, own)
    if not answers:
        held = ", ".join(names[:3]) + (f" and {len(names) - 3} more" if names[3:] else "")
        raise Refused(f"No exercise's file was found. It holds {held or 'nothing'}.")
    return answers


def _could_answer(file: File, book: Workbook) -> list[Exercise]:
    if not (found := _NAME.fullmatch(file.path.rpartition("/")[2].lower())):
        return []
    home = [exercise for exercise in book.exercises if _is_at_home(file, exercise)]
    return [e for e in home or book.exercises if found[1] in (e.name.lower(), e.id.lower())]


def _is_at_home(file: File, exercise: Exercise) -> bool:
    return len(file.parts) > 1 and file.parts[-2].lower() == exercise.id.lower()


def _is_own(file: File, packages: set[tuple[str, ...]], borrowed: set[tuple[str, ...]]) -> bool:
    """Two packages deep, it is a library's module that happens to share the name."""
    is_library = all(file.parts[:-up] in packages for up in (1, 2)) and len(file.parts) > 2
    if is_library and "exercises" not in file.parts:
        return False
    return not any(file.parts[: len(top)] == top for top in borrowed)


def _choose(exercise: Exercise, found: list[tuple[File, bytes]]) -> Chosen:
    """An attempt beats a scaffold, then the exercise's folder any other, then fewer zips more."""

    def rank(file: File, source: bytes) -> tuple[bool, bool, int]:
        return exercise.is_untouched(source), not _is_at_home(file, exercise), file.depth

    versions: dict[tuple[bytes, ...], tuple[File, bytes]] = {}
    for file, source in sorted(found, key=lambda each: rank(*each)):
        versions.setdefault(tuple(source.splitlines()), (file, source))
    best, *others = versions.values()
    attempts = [each for each in others if not exercise.is_untouched(each[1])]
    return Chosen(
        best[0].path,
        best[1],
        rivals=tuple(each[0].path for each in attempts if rank(*each) == rank(*best)),
        passed_over=tuple(each[0].path for each in attempts if rank(*each) != rank(*best)),
    )
