"""Which marks must not be uploaded yet, each with the command that settles it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from nanocore.workbook.grading.enrolment import Enrolment
from nanocore.workbook.grading.intake.students import Student
from nanocore.workbook.grading.marking.batch import NOT_SOUGHT
from nanocore.workbook.grading.marking.marks import Grade, Mark, figure, number
from nanocore.workbook.grading.reports.summary import Row

SHOWN_VERSIONS = 5


class Doubts:
    def __init__(self, enrolment: Enrolment, adjust: Path | None) -> None:
        self._enrolment, self._run = enrolment, enrolment.advice.run
        self._adjust = str(adjust or "adjust.csv")
        self._held: dict[Student, str] = {}
        self._waiting: dict[Student, list[str]] = {}  # For a mark that only a person can give.

    def weigh(self, grade: Grade) -> Grade:
        """Note what holds this grade back. A match with another answer does not."""
        student, enrolment = grade.student, self._enrolment
        author = enrolment.roster.authors[student]
        if author and (why := enrolment.doubt(author)):
            doubt = f"It is not known which work counts: {why}."
            self._held[student] = doubt + self._versions(author)
            return replace(grade, doubt=doubt)
        odd = [f"{mark.number}: {text}" for mark in grade.marks for text in mark.concerns]
        if outdated := {row.exercise: row.line for row in enrolment.outdated(student)}:
            doubt = " ".join(_outdated(m, outdated[m.id]) for m in grade.marks if m.id in outdated)
            advice = f"Change that in {self._adjust}, or let it stand:{self._confirm(student)}"
            self._held[student] = " ".join([doubt, *odd, advice])
            marks = (_unmarked(mark) if mark.id in outdated else mark for mark in grade.marks)
            return replace(grade, marks=tuple(marks), doubt=doubt)
        unmarked = [mark for mark in grade.marks if mark.points is None]
        if any(mark.status != "to mark" for mark in unmarked):
            self._held[student] = " ".join([*grade.concerns, self._mend(grade)])
        elif unmarked:
            self._waiting[student] = [mark.number for mark in unmarked]
        elif odd and enrolment.confirmed.get(student.key) != enrolment.work_id(student):
            advice = f"Mark it by hand, or let the mark stand:{self._confirm(student)}"
            self._held[student] = " ".join([*odd, advice])
        return grade

    def holds(self, row: Row) -> bool:
        return row.student in self._held or row.student in self._waiting

    def notes(self) -> Iterator[str]:
        rows: dict[Student, list[str]] = {}
        for person, student in self._enrolment.roster.matched.items():
            rows.setdefault(student, []).append(person.name)

        def named(student: Student) -> str:
            names = [name for name in rows.get(student, []) if name != student.name]
            return f"{student.label} [{'; '.join(names)}]" if names else student.label

        for student, why in self._held.items():
            yield f"{named(student)} is held back. {why}"
        if self._waiting:
            what = ", ".join(dict.fromkeys(n for each in self._waiting.values() for n in each))
            yield (
                f"Held back until you mark {what}: {', '.join(map(named, self._waiting))}. "
                f"Give each a row in {self._adjust}, and run:{self._run('--adjust', self._adjust)}"
            )

    def _versions(self, author: Student) -> str:
        history = self._enrolment.histories[author]
        numbers = list(range(1, len(history.versions) + 1))[-SHOWN_VERSIONS:]
        numbers = list(dict.fromkeys([history.counts, *reversed(numbers)]))
        sources = "; ".join(f"{n}, from {history.version(n).source}" for n in sorted(numbers))
        commands = [self._run("--use", f"{author.label}={n}") for n in numbers]
        if author in self._enrolment.dropped:
            commands.append(self._run("--drop", author.label))
        return f" Choose a version ({sources}). {history.counts} came last:{''.join(commands)}"

    def _confirm(self, student: Student) -> str:
        author, histories = self._enrolment.roster.authors[student], self._enrolment.histories
        version = histories[author].counts if author and author in histories else 0
        return self._run("--confirm", f"{student.label}={version}")

    def _mend(self, grade: Grade) -> str:
        author = self._enrolment.roster.authors[grade.student] or grade.student
        whose: Sequence[str] = ["--as", author.label]
        if any(NOT_SOUGHT in mark.concerns for mark in grade.marks):
            version = self._enrolment.histories[author].current
            return f"Run:{self._run(version.source, *(whose if version.is_loose else ()))}"
        again = self._run("FILE", *whose)
        if grade.refusal and self._enrolment.work_id(author):
            return f"Give their work again, or drop it:{again}{self._run('--drop', author.label)}"
        return f"Mark it by hand in {self._adjust}, or give their work again:{again}"


def _outdated(mark: Mark, line: int) -> str:
    now = "" if mark.replaced is None else f" The checks now give {figure(mark.replaced)}."
    given = f"{figure(mark.points)} by hand (line {line})"
    return f"{number(mark.id)} was given {given}, and their answer has changed since.{now}"


def _unmarked(mark: Mark) -> Mark:
    return replace(mark, status="to mark", points=None, reason="Your instructor will look again.")
