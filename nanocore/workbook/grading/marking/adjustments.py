"""Marks and comments that the instructor gives by hand, in a spreadsheet."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from nanocore.errors import NanocoreError
from nanocore.workbook.grading.intake.sheets import plain, read_sheet
from nanocore.workbook.grading.intake.students import Student
from nanocore.workbook.grading.marking.assignment import Assignment
from nanocore.workbook.grading.marking.marks import Grade, Mark, figure

COLUMNS = ("student", "exercise", "points", "comment")
EVERYBODY = "*"

_NUMBER = r"(\d+\.?\d*|\.\d+)"
_POINTS = re.compile(rf"{_NUMBER} ?(?:(%)|/ ?{_NUMBER})?", re.ASCII)


@dataclass(frozen=True)
class Adjustment:
    line: int
    student: str  # As it was typed.
    exercise: str  # Its id, or nothing for a comment on the whole.
    points: float | None
    comment: str


def read_adjustments(path: Path, assignment: Assignment) -> list[Adjustment]:
    sheet = read_sheet(path, lambda cells: {"student", "exercise"} <= set(cells))
    titles = [re.sub(r"^comments$", "comment", plain(title)) for title in sheet.header]
    needed = COLUMNS if any(set(titles) - set(COLUMNS)) else COLUMNS[:3]
    if any(titles.count(title) > 1 for title in COLUMNS) or not set(needed) <= set(titles):
        raise NanocoreError(f"{path} needs a line that names each once: {', '.join(COLUMNS)}.")
    adjustments = []
    for line, row in sheet.rows.items():
        try:
            if any(cell.strip() for cell in row[len(titles) :]):
                raise NanocoreError(f"It has too many cells. Quote one with {sheet.delimiter!r}.")
            if [plain(cell) for cell in row] != [plain(title) for title in sheet.header]:
                cells = dict(zip(titles, map(str.strip, row), strict=False))
                adjustments.append(_adjustment(line, cells, assignment))
        except NanocoreError as error:
            raise NanocoreError(f"{path}, line {line}: {error}") from None
    return adjustments


def _adjustment(line: int, cells: dict[str, str], assignment: Assignment) -> Adjustment:
    student, exercise, points, comment = (cells.get(title, "") for title in COLUMNS)
    # A spreadsheet turns 01 into 1.0, and grades.csv puts an apostrophe before a formula.
    student, exercise = (re.sub(r"^'|(?<=\d)[.,]0+$", "", cell) for cell in (student, exercise))
    comment = comment.replace("\r\n", "\n")
    if not student:
        raise NanocoreError(f"It names no student. {EVERYBODY} stands for everybody.")
    if not exercise:
        if points:
            raise NanocoreError("It has points, and names no exercise.")
        return Adjustment(line, student, "", None, comment)
    question = assignment.question(plain(exercise))
    if points.isdigit() and comment.isdigit():
        raise NanocoreError(f"The comment is {comment}. For a decimal, write {points}.{comment}.")
    value = _points(plain(points), question.worth) if points else None
    return Adjustment(line, student, question.id, value, comment)


def _points(text: str, worth: float) -> float:
    """Points, or a share of what the exercise is worth: 80% or 8/10."""
    if found := _POINTS.fullmatch(text.replace(",", ".")):
        points, most = float(found[1]), 100 if found[2] else float(found[3] or worth)
        if round(points, 2) <= most:
            return round(points * worth / (most or 1), 2)
    raise NanocoreError(
        f"{text!r} is not the mark to give: points from 0 to {figure(worth)}, or a share as in 80%."
    )


class Adjustments:
    """The rows, each with its student found. `find` raises unless a name means just one."""

    def __init__(
        self, path: Path | None, rows: Iterable[Adjustment], find: Callable[[str], Student]
    ) -> None:
        self._rows: dict[Student | None, dict[str, Adjustment]] = {}  # None is everybody.
        for row in rows:
            if row.points is None and not row.comment:
                continue  # A line of a sheet that is still being filled in.
            try:
                student = None if row.student == EVERYBODY else find(row.student)
            except NanocoreError as error:
                raise NanocoreError(f"{path}, line {row.line}: {error}") from None
            first = self._rows.setdefault(student, {}).setdefault(row.exercise, row)
            if (first.points, first.comment) != (row.points, row.comment):
                raise NanocoreError(
                    f"{path}, lines {first.line} and {row.line} are both for {row.student} and "
                    f"{row.exercise or 'the whole'}. Keep one."
                )

    def gives_points(self, student: Student) -> bool:
        return any(row.points is not None for row in self._rows.get(student, {}).values())

    def apply(self, grade: Grade, team: Student | None = None) -> Grade:
        """A student's own row overrides their team's, and that the row for everybody."""
        for whose in dict.fromkeys((None, team, grade.student)):
            rows = self._rows.get(whose, {})
            marks = tuple(_adjusted(m, rows[m.id]) if m.id in rows else m for m in grade.marks)
            comment = _joined(grade.comment, rows[""].comment if "" in rows else "")
            grade = replace(grade, marks=marks, comment=comment)
        return grade


def _adjusted(mark: Mark, row: Adjustment) -> Mark:
    mark = replace(mark, comment=_joined(mark.comment, row.comment))
    if row.points is None:
        return mark
    replaced = mark.replaced if mark.status == "by hand" else mark.points
    reason = "Your instructor set this mark."
    # A mark for everybody is no sign that this student's work was looked at.
    concerns = mark.concerns if row.student == EVERYBODY else ()
    mark = replace(mark, status="by hand", reason=reason, concerns=concerns)
    return replace(mark, points=row.points, replaced=replaced)


def _joined(earlier: str, comment: str) -> str:
    return earlier if comment in earlier else f"{earlier}\n{comment}".strip()
