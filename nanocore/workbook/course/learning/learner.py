"""The rest of the learner's loop: hints, starting again, and handing in."""

import ast
import itertools
import json
import sys
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from nanocore.atomic import replacing, write_whole
from nanocore.errors import NanocoreError
from nanocore.workbook.course.exercise import Exercise, imports, parse
from nanocore.workbook.course.judging.strays import strays
from nanocore.workbook.course.workbook import Workbook

PROGRESS_VERSION = 1


def reveal_hint(book: Workbook, exercise: Exercise) -> tuple[str, ...]:
    """The hints seen so far, and one more if any is left."""
    path = book.root / ".nanocore" / "progress.json"
    progress = _read_progress(path)
    seen = min(progress["hints"].get(exercise.id, 0) + 1, len(exercise.hints))
    progress["hints"][exercise.id] = seen
    path.parent.mkdir(exist_ok=True)
    write_whole(path, json.dumps(progress, indent=2) + "\n")
    return exercise.hints[:seen]


def _read_progress(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {"version": PROGRESS_VERSION, "hints": {}}
    try:
        progress: dict[str, Any] = json.loads(path.read_bytes())
    except ValueError:
        progress = {}
    match progress:
        case {"version": int(version)} if version > PROGRESS_VERSION:
            raise NanocoreError(f"{path} is from a newer nanocore. Upgrade to use it.")
        case {"version": int(), "hints": dict(hints)} if {*map(type, hints.values())} <= {int}:
            return progress
    raise NanocoreError(f"{path} is damaged. It only counts the hints you have seen: delete it.")


def reset(book: Workbook, exercise: Exercise) -> Path | None:
    """Put back what the exercise begins with. Returns the backup, if there was work to keep."""
    if not (earlier := book.earlier_stages(exercise)):
        return _replace_answer(book, exercise, exercise.scaffold())
    try:
        return take_solution(book, earlier[-1])
    except NanocoreError:
        raise NanocoreError(
            f"Exercise {exercise.number} goes on from {earlier[-1].number}, to which this copy of "
            f"the workbook has no solution. `nanocore reset {earlier[0].number}` starts "
            f"{exercise.file.name} again from nothing."
        ) from None


def take_solution(book: Workbook, exercise: Exercise) -> Path | None:
    """Put the solution in the learner's file. Returns the backup, if there was work to keep."""
    return _replace_answer(book, exercise, book.solution(exercise).read_bytes())


def _replace_answer(book: Workbook, exercise: Exercise, source: bytes) -> Path | None:
    backup = None
    work = exercise.file.read_bytes() if exercise.file.exists() else source
    if work != source and not exercise.is_untouched(work):
        folder = book.root / ".nanocore" / "backups" / book.stages(exercise)[0].id
        folder.mkdir(parents=True, exist_ok=True)
        names = (folder / f"{exercise.file.stem}.{number}.py" for number in itertools.count(1))
        backup = next(name for name in names if not name.exists())
        write_whole(backup, work)
    write_whole(exercise.file, source)
    return backup


def submit(book: Workbook, target: Path, also: Iterable[Path] = ()) -> list[Exercise]:
    """Zip the learner's files, and return the exercises that they have attempted.

    `also` are further files of the workbook, which keep their place in it.
    """
    if target.exists() and not zipfile.is_zipfile(target):
        raise NanocoreError(f"{target} exists and is not a zip, so it was left alone.")
    answers = {each: each.file.read_bytes() for each in book.exercises if each.file.is_file()}
    files = {exercise.relative_file: source for exercise, source in answers.items()}
    files |= {path.relative_to(book.root).as_posix(): path.read_bytes() for path in also}
    with replacing(target) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return [exercise for exercise, source in answers.items() if not exercise.is_untouched(source)]


def left_behind(exercise: Exercise) -> list[str]:
    """The learner's own modules that their answer imports, and that no submission holds."""
    try:
        imported = {name.partition(".")[0] for name in imports(ast.walk(parse(exercise.file)))}
    except NanocoreError:
        return []
    above = (exercise.folder.parent, exercise.folder.parent.parent)
    own = strays(exercise) | {path.stem for folder in above for path in folder.glob("*.py")}
    return sorted(imported & own - sys.stdlib_module_names)
