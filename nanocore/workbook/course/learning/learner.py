"""The rest of the learner's loop: hints, starting again, and handing in."""

import itertools
import json
import zipfile
from pathlib import Path
from typing import Any

from nanocore.errors import NanocoreError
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
    draft = path.with_suffix(".tmp")
    draft.write_text(json.dumps(progress, indent=2) + "\n", encoding="utf-8")
    draft.replace(path)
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
    """Put the scaffold back. Returns the backup, if there was any work to keep."""
    scaffold, backup = exercise.scaffold(), None
    if exercise.file.exists() and not exercise.is_untouched(work := exercise.file.read_bytes()):
        folder = book.root / ".nanocore" / "backups" / exercise.id
        folder.mkdir(parents=True, exist_ok=True)
        names = (folder / f"{exercise.name}.{number}.py" for number in itertools.count(1))
        backup = next(name for name in names if not name.exists())
        with backup.open("xb") as file:
            file.write(work)
    exercise.file.write_bytes(scaffold)
    return backup


def submit(book: Workbook, target: Path) -> list[Exercise]:
    """Zip the learner's files, and return the exercises that they have attempted."""
    if target.exists() and not zipfile.is_zipfile(target):
        raise NanocoreError(f"{target} exists and is not a zip, so it was left alone.")
    answers = {each: each.file.read_bytes() for each in book.exercises if each.file.is_file()}
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        for exercise, source in answers.items():
            archive.writestr(exercise.relative_file, source)
    return [exercise for exercise, source in answers.items() if not exercise.is_untouched(source)]
