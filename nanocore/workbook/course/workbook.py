"""A workbook on disk: its exercises, lessons and solutions."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from nanocore.errors import NanocoreError
from nanocore.workbook import browser
from nanocore.workbook.course.exercise import Exercise

OWN_FAULTS = "faults.py"  # Beside the hidden checks: an instructor's faults for incidents.
REFERENCE = ".reference.py"  # In a learner's exercise: the solution, once it has been released.


class NoSuchExercise(NanocoreError):
    """It is mistyped, or has not been handed out yet."""


@dataclass(frozen=True)
class Workbook:
    root: Path
    exercises: tuple[Exercise, ...]
    copies: tuple[Path, ...] = ()  # Folders that were passed over, as copies of an exercise.

    @classmethod
    def find(cls, start: Path | None = None) -> "Workbook":
        """The nearest workbook at or above `start`, which defaults to the current folder."""
        start = (start or (browser.WORKBOOK if browser.IN_BROWSER else Path.cwd())).resolve()
        for root in (start, *start.parents):
            if found := sorted(root.glob("exercises/[0-9]*_*/exercise.toml")):
                folders = [path.parent for path in found]
                copies = tuple(folder for folder in folders if _is_copy(folder, folders))
                loaded = (Exercise.load(folder) for folder in folders if folder not in copies)
                return cls(root, tuple(loaded), copies)
        raise NanocoreError(
            f"There is no workbook in {start} or above it. `nanocore init DIR` makes one."
        )

    def exercise(self, wanted: str) -> Exercise:
        """Look up `1`, `01`, `name`, `01_name`, or the path that a shell completes."""
        key = re.split(r"[/\\]", wanted.strip().rstrip("/\\"))[-1].lower().removesuffix(".py")
        key = key.replace("-", "_").lstrip("0")
        for exercise in self.exercises:
            names = (exercise.number, exercise.name, exercise.id)
            if key in (name.lower().lstrip("0") for name in names):
                return exercise
        known = ", ".join(exercise.id for exercise in self.exercises)
        raise NoSuchExercise(f"There is no exercise {wanted!r}. There are: {known}.")

    def select(self, wanted: str | None) -> tuple[Exercise, ...]:
        return (self.exercise(wanted),) if wanted else self.exercises

    def listed(self, names: Iterable[str]) -> set[Exercise]:
        """Each name is an exercise, or a range such as `01-03`."""
        chosen: set[Exercise] = set()
        for name in names:
            ends = name.split("-") if re.fullmatch(r"\d+-\d+", name) else [name, name]
            first, last = sorted(self.exercises.index(self.exercise(end)) for end in ends)
            chosen |= set(self.exercises[first : last + 1])
        return chosen

    def in_lesson_order(self) -> list[Exercise]:
        """The order in which a learner meets them."""
        return sorted(self.exercises, key=lambda exercise: exercise.lesson.zfill(9))

    def stages(self, exercise: Exercise) -> list[Exercise]:
        """The exercises that are answered in this one's file, itself included, in order."""
        return [each for each in self.in_lesson_order() if each.file == exercise.file]

    def earlier_stages(self, exercise: Exercise) -> list[Exercise]:
        stages = self.stages(exercise)
        return stages[: stages.index(exercise)]

    def later_stages(self, exercise: Exercise) -> list[Exercise]:
        stages = self.stages(exercise)
        return stages[stages.index(exercise) + 1 :]

    def lesson(self, exercise: Exercise) -> str | None:
        """The notebook that teaches an exercise, relative to the root."""
        return self.lesson_numbered(exercise.lesson)

    def lesson_numbered(self, number: str) -> str | None:
        found = sorted(self.root.glob(f"lessons/{number}_*.ipynb"), key=_name_length)
        return f"lessons/{found[0].name}" if found else None

    def solution(self, exercise: Exercise) -> Path:
        path = self.root / "solutions" / exercise.id / exercise.file.name
        path = path if path.is_file() else exercise.folder / REFERENCE
        if not path.is_file():
            raise NanocoreError(
                f"This copy of the workbook has no solution to {exercise.id}. "
                "Try a hint, or ask your instructor."
            )
        return path

    def hidden_checks(self, folder: Path) -> dict[Exercise, Path]:
        """An instructor's further checks: a file for an exercise, named after it."""
        found: dict[Exercise, Path] = {}
        for path in sorted({*folder.glob("[!.]*.py")} - {folder / OWN_FAULTS}):
            try:
                exercise = self.exercise(path.name)
            except NanocoreError as error:
                raise NanocoreError(f"{path} must be named after an exercise. {error}") from None
            if found.setdefault(exercise, path) != path:
                raise NanocoreError(f"{found[exercise]} and {path} are for the same exercise.")
        if not found and not (folder / OWN_FAULTS).exists():
            raise NanocoreError(f"{folder} holds no hidden checks. They go in NN_name.py.")
        return found

    def answer_file(self, exercise: Exercise, folder: Path | None = None) -> Path:
        """Where an answer is, or would be: in `exercises/`, or else in `folder`."""
        if folder is None:
            return exercise.file
        base = next((path for path in (folder, self.root / folder) if path.is_dir()), None)
        if base is None:
            raise NanocoreError(f"{folder} is not a folder.")
        name = exercise.file.name
        places = (base / exercise.id / name, base / exercise.relative_file, base / name)
        return next((path for path in places if path.is_file()), places[0]).resolve()


def _is_copy(folder: Path, folders: list[Path]) -> bool:
    """A copy is named after its original, or has its number and a file named after it."""
    number, _, name = folder.name.partition("_")
    others = [other for other in folders if other.name.startswith(f"{number}_") and other != folder]
    return any(
        name.startswith(original)
        or ((folder / f"{original}.py").exists() and not (folder / f"{name}.py").exists())
        for original in (other.name.partition("_")[2] for other in others)
    )


def _name_length(path: Path) -> int:
    """Sorts a lesson before the copies that Jupyter makes of it."""
    return len(path.name)
