"""The rest of the learner's loop: hints, the route, and starting again."""

import contextlib
import itertools
import json
from pathlib import Path
from typing import Any

from nanocore.atomic import write_whole
from nanocore.errors import NanocoreError
from nanocore.workbook.course.checking.results import Result
from nanocore.workbook.course.exercise import Exercise, read_stored
from nanocore.workbook.course.workbook import Workbook

PROGRESS = ".nanocore/progress.json"
PROGRESS_VERSION = 1


def reveal_hint(book: Workbook, exercise: Exercise) -> tuple[str, ...]:
    """The hints seen so far, and one more if any is left."""
    progress = _read_progress(book)
    seen = min(progress["hints"].get(exercise.id, 0) + 1, len(exercise.hints))
    progress["hints"][exercise.id] = seen
    _write_progress(book, progress)
    return exercise.hints[:seen]


def choose_route(book: Workbook, route: str) -> None:
    if route == "short" and not any(exercise.short_route for exercise in book.exercises):
        raise NanocoreError("No exercise in this workbook is on the short route.")
    _write_progress(book, _read_progress(book) | {"route": route})


def on_route(book: Workbook, results: list[Result]) -> list[Result]:
    """On the short route, leave out the other exercises, unless the learner has begun them."""
    with contextlib.suppress(NanocoreError):  # A damaged file must not stop a check.
        if _read_progress(book).get("route") == "short":
            return [r for r in results if r.status != "todo" or book.exercise(r.id).short_route]
    return results


def _write_progress(book: Workbook, progress: dict[str, Any]) -> None:
    (book.root / PROGRESS).parent.mkdir(exist_ok=True)
    write_whole(book.root / PROGRESS, json.dumps(progress, indent=2) + "\n")


def _read_progress(book: Workbook) -> dict[str, Any]:
    path = book.root / PROGRESS
    if not path.exists():
        return {"version": PROGRESS_VERSION, "hints": {}}
    advice = "It holds only your hints and route: delete it."
    match progress := read_stored(path, PROGRESS_VERSION, advice):
        case {"hints": dict(hints)} if {*map(type, hints.values())} <= {int}:
            return progress
    raise NanocoreError(f"{path} is damaged. {advice}")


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
