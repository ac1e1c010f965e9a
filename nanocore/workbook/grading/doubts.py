"""Which marks must not be uploaded yet, each with the command that settles it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from nanocore.workbook.grading.enrolment import Enrolment
from nanocore.workbook.grading.intake.students import Student
from nanocore.workbook.grading.marking.batch import NOT_SOUGHT
from nanocore.workbook.grading.marking.marks import Grade, Mark, figure, number
from nanocore.workbook.grading.options import command
from nanocore.workbook.grading.versions import History

SHOWN_VERSIONS = 5


class Doubts:
    def __init__(self, enrolment: Enrolment) -> None:
        out, adjust = enrolment.plan.out, enrolment.plan.options.adjust
        self._enrolment, self._run = enrolment, partial(command, out)
        self._adjust = str(adjust or out / "adjust.csv")  # Not another assignment's.
        self._held: dict[Student, str] = {}
        self._waiting: dict[Student, list[str]] = {}  # For a mark that only a person can give.

    def weigh(self, grade: Grade) -> Grade:
        """Note what holds this grade back. A match with another answer does not."""
        student, enrolment = grade.student, self._enrolment
        history = enrolment.history(student)
        confirm = self._run("--confirm", f"{student.label}={history.counts}")
        odd = [f"{number(m.exercise)}: {m.doubt}" for m in enrolment.counted(student) if m.doubt]
        if enrolment.confirmed.get(student.key) != history.current.work:
            odd += [f"{mark.number}: {text}" for mark in grade.marks for text in mark.concerns]
        unmarked = [mark for mark in grade.marks if mark.points is None]
        if history.doubt:
            grade = replace(grade, doubt=f"It is not known which work counts: {history.doubt}.")
            self._held[student] = grade.doubt + self._versions(history)
        elif outdated := {mark.exercise: mark.line for mark in enrolment.outdated(student)}:
            doubt = " ".join(_outdated(m, outdated[m.id]) for m in grade.marks if m.id in outdated)
            advice = f"Change its row, or let it stand:{confirm}"
            self._held[student] = " ".join([doubt, *odd, advice])
            marks = (_unmarked(mark) if mark.id in outdated else mark for mark in grade.marks)
            grade = replace(grade, marks=tuple(marks), doubt=doubt)
        elif rival := enrolment.roster.rivals.get(history.student):
            self._held[student] = f"Other work could be theirs: {rival}"
        elif any(mark.status != "to mark" for mark in unmarked):
            self._held[student] = " ".join([*grade.concerns, self._mend(grade, history)])
        elif unmarked:
            self._waiting[student] = [mark.number for mark in unmarked]
        elif odd:
            advice = f"Give your mark with --adjust, or let this one stand:{confirm}"
            self._held[student] = " ".join([*odd, advice])
        return grade

    def holds(self, student: Student) -> bool:
        return student in self._held or student in self._waiting

    def notes(self) -> Iterator[str]:
        rows = defaultdict(list)
        for person, student in self._enrolment.roster.matched.items():
            if person.name != student.name:
                rows[student].append(person.name)

        def named(student: Student) -> str:
            return student.label + (f" [{'; '.join(rows[student])}]" if student in rows else "")

        for student, why in self._held.items():
            yield f"{named(student)} is held back. {why}"
        if self._waiting:
            what = ", ".join(dict.fromkeys(n for each in self._waiting.values() for n in each))
            yield (
                f"Held back until you mark {what}: {', '.join(map(named, self._waiting))}. "
                f"Give each a row in {self._adjust}, and run:{self._run('--adjust', self._adjust)}"
            )

    def _versions(self, history: History) -> str:
        latest = range(len(history.versions), 0, -1)[:SHOWN_VERSIONS]
        numbers, label = list(dict.fromkeys([history.counts, *latest])), history.student.label
        sources = "; ".join(f"{n}, from {history.version(n).source}" for n in sorted(numbers))
        commands = [self._run("--use", f"{label}={n}") for n in numbers]
        if history.student in self._enrolment.dropped:
            commands.append(self._run("--drop", label))
        return f" Choose a version ({sources}). {history.counts} came last:{''.join(commands)}"

    def _mend(self, grade: Grade, history: History) -> str:
        version, whose = history.current, ["--as", history.student.label]
        if any(NOT_SOUGHT in mark.concerns for mark in grade.marks):
            return f"Run:{self._run(version.source, *(whose if version.is_loose else ()))}"
        again, drop = self._run("FILE", *whose), self._run("--drop", history.student.label)
        if grade.refusal and version.work:
            return f"Give their work again, or drop it:{again}{drop}"
        return f"Mark it with --adjust, or give their work again:{again}"


def _outdated(mark: Mark, line: int) -> str:
    now = "" if mark.replaced is None else f" The checks now give {figure(mark.replaced)}."
    given = f"{figure(mark.points)} by hand (line {line})"
    return f"{mark.number} was given {given}, and their answer has changed since.{now}"


def _unmarked(mark: Mark) -> Mark:
    return replace(mark, status="to mark", points=None, reason="Your instructor will look again.")
