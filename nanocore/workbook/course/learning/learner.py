"""The rest of the learner's loop: hints, starting again, and handing in."""

import itertools
import json
from pathlib import Path
from typing import Any

from nanocore.atomic import write_whole
from nanocore.errors import NanocoreError, require_version
from nanocore.workbook.course.exercise import Exercise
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
        require_version(progress["version"], PROGRESS_VERSION, path)
    except (ValueError, LookupError, TypeError):
        progress = {}
    match progress:
        case {"hints": dict(hints)} if {*map(type, hints.values())} <= {int}:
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
