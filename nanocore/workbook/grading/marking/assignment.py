"""What the instructor sets: which exercises, their points and their hidden checks."""

import functools
import math
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

from nanocore.errors import NanocoreError
from nanocore.workbook.course.authoring.handout import LITTER
from nanocore.workbook.course.checking.job import Limits
from nanocore.workbook.course.exercise import Check, Exercise, read_checks, read_toml
from nanocore.workbook.course.workbook import Workbook
from nanocore.workbook.grading.sandbox.worker import Task, digest, runtime


@dataclass(frozen=True)
class Question:
    """An exercise as it is graded."""

    exercise: Exercise
    files: Mapping[str, bytes]  # Its folder as handed out.
    hidden: bytes | None
    checks: tuple[Check, ...]  # The visible ones, and then the hidden.
    worth: float

    def is_hidden(self, check: Check) -> bool:
        return check.file != self.exercise.checks_file.resolve()

    def tasks(self, source: bytes, seed: int, limits: Limits) -> Iterator[tuple[str, Task]]:
        """The runs that an answer needs, each with a key that changes if its verdicts could.

        Hidden checks get a process of their own, so that an answer cannot read them and then
        print them in a visible one.
        """
        for hidden in dict.fromkeys((None, self.hidden)):
            key = digest(self._digest, hidden and _without_points(hidden), source, seed, limits)
            yield key, Task(self.exercise.id, self.files, hidden, source, seed, limits, runtime())

    @functools.cached_property
    def _digest(self) -> str:
        files = {**self.files, "checks.py": _without_points(self.files["checks.py"])}
        files |= {"README.md": b"", "exercise.toml": b""}
        return digest(self.exercise.id, files, runtime(), sys.version_info[:2], version("pytest"))


def _without_points(checks: bytes) -> bytes:
    return re.sub(rb"(?m)^@[\w.]*points\(\d+\)", b"@points", checks)


@dataclass(frozen=True)
class Assignment:
    book: Workbook
    questions: tuple[Question, ...]
    limits: Limits = Limits()  # noqa: RUF009 (It is frozen.)

    @classmethod
    def load(
        cls,
        book: Workbook,
        only: str | None = None,
        points: Path | None = None,
        hidden: Path | None = None,
    ) -> "Assignment":
        """`only` is a list such as "01,02", `points` a TOML file and `hidden` a folder."""
        chosen = {book.exercise(name) for name in (only or "").replace(",", " ").split()}
        extra = _hidden_files(book, hidden) if hidden else {}
        questions = [_question(e, extra.get(e)) for e in book.exercises if e in (chosen or [e])]
        return cls(book, tuple(_weigh(questions, book, points) if points else questions))

    @property
    def worth(self) -> float:
        return round(sum(question.worth for question in self.questions), 2)

    @property
    def has_hidden(self) -> bool:
        return any(question.hidden for question in self.questions)


def _question(exercise: Exercise, hidden: Path | None) -> Question:
    # The instructor may have solved the exercise in place, and an editor may have kept copies.
    own_answer = re.compile(rf"[.#]*{re.escape(exercise.name)}\b.*\.py.*", re.IGNORECASE)
    files = {
        path.relative_to(exercise.folder).as_posix(): path.read_bytes()
        for path in sorted(exercise.folder.rglob("*"))
        if path.is_file() and not own_answer.fullmatch(path.name)
        if LITTER.isdisjoint(path.relative_to(exercise.folder).parts)
    }
    files[exercise.file.name] = exercise.scaffold()
    sources = [exercise.checks_file, *filter(None, [hidden])]
    checks = read_checks(*sources)
    for path in sources:
        if not any(check.points for check in checks if check.file == path.resolve()):
            raise NanocoreError(f"{path} has no check with @points(N).")
    worth = sum(check.points for check in checks)
    return Question(exercise, files, hidden.read_bytes() if hidden else None, checks, worth)


def _hidden_files(book: Workbook, folder: Path) -> dict[Exercise, Path]:
    found: dict[Exercise, Path] = {}
    for path in sorted(folder.glob("[!.]*.py")):
        try:
            exercise = book.exercise(path.name)
        except NanocoreError as error:
            raise NanocoreError(f"{path} must be named after an exercise. {error}") from None
        if found.setdefault(exercise, path) != path:
            raise NanocoreError(f"{found[exercise]} and {path} are for the same exercise.")
    if not found:
        raise NanocoreError(f"{folder} holds no hidden checks. They go in NN_name.py.")
    return found


def _weigh(questions: list[Question], book: Workbook, path: Path) -> list[Question]:
    worth: dict[Exercise | None, float] = {}  # None stands for the total.
    for name, value in read_toml(path).items():
        if type(value) not in (int, float) or not 0 <= value < math.inf:
            raise NanocoreError(f"{path}: `{name}` needs a number of points, as in `01 = 10`.")
        if (key := None if name.lower() == "total" else book.exercise(name)) in worth:
            raise NanocoreError(f"{path}: `{name}` is given points twice.")
        worth[key] = value
    weights = [worth.get(question.exercise, question.worth) for question in questions]
    if not sum(weights) or worth.get(None) == 0:
        raise NanocoreError(f"{path} leaves no points to earn.")
    scale = worth.get(None, sum(weights)) / sum(weights)
    return [replace(q, worth=weight * scale) for q, weight in zip(questions, weights, strict=True)]
