"""What the instructor sets: which exercises, their points and their hidden checks."""

import functools
import math
import re
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path

from nanocore.errors import NanocoreError
from nanocore.workbook.course.authoring.handout import LITTER
from nanocore.workbook.course.checking.job import Limits
from nanocore.workbook.course.exercise import Check, Exercise, read_checks, read_toml
from nanocore.workbook.course.workbook import Workbook
from nanocore.workbook.grading.intake.answers import Wanted
from nanocore.workbook.grading.marking.data import DataQuestion, Written
from nanocore.workbook.grading.marking.marks import TOTAL
from nanocore.workbook.grading.options import CONVERSATION, INCIDENT, Options
from nanocore.workbook.grading.sandbox.worker import Task, digest, runtime


@dataclass(frozen=True)
class Question:
    """An exercise as it is graded."""

    id: str
    title: str
    exercise: Exercise
    files: Mapping[str, bytes]  # Its folder as handed out.
    hidden: bytes | None
    checks: tuple[Check, ...]  # The visible ones, and then the hidden.
    worth: float
    void: tuple[Check, ...] = ()  # These are not run, and count for nobody.

    def wanted(self) -> tuple[Wanted, ...]:
        return (Wanted.answer_to(self.exercise),)

    def is_hidden(self, check: Check) -> bool:
        return check.file != self._visible

    def tasks(self, source: bytes, seed: int, limits: Limits) -> Iterator[tuple[str, Task]]:
        """The runs that an answer needs, each with a key that changes if its verdicts could.

        Hidden checks get a process of their own, so that an answer cannot read them and then
        print them in a visible one.
        """
        for hidden in dict.fromkeys((None, self.hidden)):
            key = digest(self._digest, hidden and _without_points(hidden), source, seed, limits)
            yield key, Task(self.id, self.files, hidden, source, seed, limits, runtime())

    @functools.cached_property
    def _visible(self) -> Path:
        return self.exercise.checks_file.resolve()

    @functools.cached_property
    def _digest(self) -> str:
        files = {**self.files, "checks.py": _without_points(self.files["checks.py"])}
        files |= {"README.md": b"", "exercise.toml": b""}
        return digest(self.id, files, runtime(), sys.version_info[:2], version("pytest"))


def _without_points(checks: bytes) -> bytes:
    return re.sub(rb"(?m)^@[\w.]*points\(\d+\)", b"@points", checks)


@dataclass(frozen=True)
class Assignment:
    book: Workbook
    questions: tuple[Question | DataQuestion, ...]
    limits: Limits = field(default_factory=Limits)
    stated: Mapping[str, float] = field(default_factory=dict)  # By the instructor, before scaling.

    @classmethod
    def load(cls, book: Workbook, options: Options) -> "Assignment":
        """`only` may name the incident alone."""
        names = " ".join(options.only).replace(",", " ").split()
        if INCIDENT in names and not options.incident:
            raise NanocoreError("To grade the incident, name the class's key with --incident.")
        chosen = book.listed(name for name in names if name != INCIDENT)
        extra = book.hidden_checks(options.hidden) if options.hidden else {}
        exercises = [_question(e, extra.get(e)) for e in book.exercises if e in chosen or not names]
        data: list[DataQuestion] = [_written(book, *each) for each in options.written.items()]
        if options.incident:  # It brings the lab.
            from nanocore.workbook.grading.marking.incident import IncidentQuestion

            data.append(IncidentQuestion.load(options.incident))
        if options.conversation:
            data.append(DataQuestion(CONVERSATION, "about your work", options.conversation))
        if len({question.id.lower() for question in data}) < len(data):
            raise NanocoreError("Two questions have the same name. Give --written another.")
        assignment = cls(book, (*exercises, *data), stated=options.by_hand)
        for check in options.void:
            assignment = assignment._without(check)
        if isinstance(options.points, Path):
            return assignment._weighed(read_toml(options.points), str(options.points))
        return assignment._weighed(options.points or {}, "`points`")

    @property
    def exercises(self) -> list[Question]:
        return [question for question in self.questions if isinstance(question, Question)]

    @property
    def worth(self) -> float:
        return round(sum(question.worth for question in self.questions), 2)

    def asked(self) -> list[Wanted]:
        return [each for question in self.questions for each in question.wanted()]

    def not_asked(self) -> list[Wanted]:
        """The files of the workbook's other exercises."""
        ours = {question.exercise.file for question in self.exercises}
        return [Wanted.answer_to(each) for each in self.book.exercises if each.file not in ours]

    def not_only_asked(self) -> list[Wanted]:
        """The files that another assignment could ask for, such as an essay or a growing agent."""
        ours = {question.id for question in self.exercises}
        return [each for each in self.wanted() if each.key not in ours]

    def wanted(self) -> list[Wanted]:
        """Every exercise's file, so that work on others is told from a submission of nothing."""
        data = (q for q in self.questions if isinstance(q, DataQuestion))
        return [*map(Wanted.answer_to, self.book.exercises), *(w for q in data for w in q.wanted())]

    def question(self, name: str) -> Question | DataQuestion:
        id = self._id(name)
        if found := next((q for q in self.questions if q.id == id), None):
            return found
        known = ", ".join(question.id for question in self.questions)
        raise NanocoreError(f"{id} is not part of this assignment, which has: {known}.")

    def _id(self, name: str) -> str:
        ids = {question.id.lower(): question.id for question in self.questions}
        return ids.get(name.lower()) or self.book.exercise(name).id

    def _without(self, check: str) -> "Assignment":
        exercise, _, name = (part.strip() for part in check.partition(":"))
        if not name or not isinstance(question := self.question(exercise), Question):
            raise NanocoreError(f"--void needs an exercise and a check, as in 01:test_a: {check}")
        voided = _voided(question, {name, f"test_{name}"})
        questions = (voided if each is question else each for each in self.questions)
        return replace(self, questions=tuple(questions))

    def _weighed(self, table: Mapping[str, float], source: str) -> "Assignment":
        worth: dict[str, float] = {}
        for name, value in table.items():
            if type(value) not in (int, float) or not 0 <= value < math.inf:
                raise NanocoreError(f"{source}: `{name}` needs a number, as in `01 = 10`.")
            if (key := TOTAL if name.lower() == TOTAL else self._id(name)) in worth:
                raise NanocoreError(f"{source}: `{name}` is given points twice.")
            worth[key] = value
        weights = [worth.get(question.id, question.worth) for question in self.questions]
        if not sum(weights) or (total := worth.get(TOTAL, sum(weights))) < 0.01:
            raise NanocoreError(f"{source} leaves no points to earn.")
        shares = zip(self.questions, _shared_out(total, weights), strict=True)
        questions = tuple(replace(question, worth=share) for question, share in shares)
        return replace(self, questions=questions, stated={**self.stated, **worth})


def _shared_out(total: float, weights: Sequence[float]) -> list[float]:
    """Shares of two decimals that add up exactly. The largest remainders get what is left."""
    exact = [round(100 * total * weight / sum(weights), 6) for weight in weights]
    cents = [math.floor(share) for share in exact]
    neediest = sorted(range(len(cents)), key=lambda index: cents[index] - exact[index])
    for index in neediest[: round(100 * total) - sum(cents)]:
        cents[index] += 1
    return [share / 100 for share in cents]


def _question(exercise: Exercise, hidden: Path | None) -> Question:
    # The instructor may have solved the exercise in place, and an editor may have kept copies.
    own_answer = re.compile(rf"[.#]*{re.escape(exercise.file.stem)}\b.*\.py.*", re.IGNORECASE)
    files = {
        path.relative_to(exercise.folder).as_posix(): path.read_bytes()
        for path in sorted(exercise.folder.rglob("*"))
        if path.is_file() and not own_answer.fullmatch(path.name)
        if LITTER.isdisjoint(path.relative_to(exercise.folder).parts)
    }
    files |= dict.fromkeys((exercise.file.name, ".scaffold.py"), exercise.scaffold())
    sources = [exercise.checks_file, *filter(None, [hidden])]
    checks = read_checks(*sources)
    for path in sources:
        if not any(check.points for check in checks if check.file == path.resolve()):
            raise NanocoreError(f"{path} has no check with @points(N).")
    worth = sum(check.points for check in checks)
    extra = hidden.read_bytes() if hidden else None
    return Question(exercise.id, exercise.title, exercise, files, extra, checks, worth)


def _voided(question: Question, names: Collection[str]) -> Question:
    """The check is renamed so that it does not run: it could hang, and take the others with it."""
    if any(check.name in names for check in question.void):
        return question
    if not (void := next((check for check in question.checks if check.name in names), None)):
        known = ", ".join(check.name for check in question.checks)
        raise NanocoreError(f"{question.id} has no check {min(names, key=len)}. It has: {known}.")
    checks = tuple(check for check in question.checks if check != void)
    if not any(check.points for check in checks if not question.is_hidden(check)):
        advice = "Give it 0 in --points."
        raise NanocoreError(f"--void leaves {question.id} no visible check with points. {advice}")
    name = re.compile(rb"(?m)^def\s+(?=%s\b)" % void.name.encode())
    files = {**question.files, "checks.py": name.sub(b"def void_", question.files["checks.py"])}
    is_left = any(map(question.is_hidden, checks))
    hidden = name.sub(b"def void_", question.hidden) if question.hidden and is_left else None
    return replace(question, files=files, hidden=hidden, checks=checks, void=(*question.void, void))


def _written(book: Workbook, name: str, worth: float) -> Written:
    if not re.fullmatch(r"[^\W\d]\w*", name) or name.lower() == TOTAL:
        raise NanocoreError(f"A written answer needs a name such as `essay`, and not {name!r}.")
    prompt = next(iter(sorted((book.root / "written").glob(f"{name}.*"))), None)
    return Written(name, "(written)", worth, prompt.read_bytes() if prompt else b"")
