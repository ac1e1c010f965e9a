"""Marks and comments that the instructor gives by hand, in a spreadsheet."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from nanocore.errors import NanocoreError
from nanocore.workbook.grading.intake.sheets import plain, read_sheet
from nanocore.workbook.grading.intake.students import Student
from nanocore.workbook.grading.marking.assignment import Assignment
from nanocore.workbook.grading.marking.hand_marks import EVERYBODY, HandMark, HandMarks
from nanocore.workbook.grading.marking.marks import Grade, Mark

COLUMNS = ("student", "exercise", "points", "comment")
OUT_OF = "out of"  # A further column, since a spreadsheet takes 8/10 for a date.

_TITLES = {"comments": "comment", "out_of": OUT_OF}
_NUMBER = r"(\d+\.?\d*|\.\d+)"
_POINTS = re.compile(rf"{_NUMBER} ?(?:(%)|/ ?{_NUMBER})?", re.ASCII)


@dataclass(frozen=True)
class Adjustment:
    line: int
    student: str  # As it was typed.
    exercise: str  # Its id, or nothing for a comment on the whole.
    points: float | None
    comment: str
    out_of: float | None = None  # If the points are written as a share.


def read_adjustments(path: Path, assignment: Assignment) -> list[Adjustment]:
    sheet = read_sheet(path, lambda cells: {"student", "exercise"} <= set(cells))
    titles = [_TITLES.get(plain(title), plain(title)) for title in sheet.header]
    needed = COLUMNS if any(set(titles) - {*COLUMNS, OUT_OF}) else COLUMNS[:3]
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
    if not points:
        return Adjustment(line, student, question.id, None, comment)
    value, out_of = _points(f"{points}/{cells[OUT_OF]}" if cells.get(OUT_OF) else points)
    return Adjustment(line, student, question.id, value, comment, out_of)


def _points(text: str) -> tuple[float, float | None]:
    """Points, and what they are out of if they are a share: 80% or 8/10."""
    if found := _POINTS.fullmatch(plain(text).replace(",", ".")):
        points, out_of = float(found[1]), 100 if found[2] else float(found[3]) if found[3] else None
        if out_of is None or points <= out_of:
            return points, out_of
    raise NanocoreError(f"{text!r} is not the mark to give: points, or a share as in 80% or 8/10.")


class Adjustments:
    """The rows, each with its student found.

    `find` raises unless a name means just one student, and gives None for one who was dropped.
    """

    def __init__(
        self,
        path: Path | None,
        rows: Iterable[Adjustment],
        find: Callable[[str], Student | None],
        known: HandMarks,
    ) -> None:
        self.unused: list[Adjustment] = []
        self._rows: dict[Student | None, dict[str, Adjustment]] = {}  # None is everybody.
        self._marks: dict[Adjustment, HandMark] = {}
        for row in rows:
            if row.points is None and not row.comment:
                continue  # A line of a sheet that is still being filled in.
            try:
                student = None if row.student == EVERYBODY else find(row.student)
                if row.student != EVERYBODY and not student:
                    self.unused.append(row)
                    continue
                if row.points is not None:
                    said = row.student, row.exercise, row.points, row.out_of
                    self._marks[row] = known.read(student, *said)
            except NanocoreError as error:
                raise NanocoreError(f"{path}, line {row.line}: {error}") from None
            own = self._rows.setdefault(student, {})
            first, own[row.exercise] = own.get(row.exercise, row), row
            if replace(first, line=row.line, student=row.student) != row:
                raise NanocoreError(
                    f"{path}, lines {first.line} and {row.line} are both for {row.student} and "
                    f"{row.exercise or 'the whole'}. Keep one."
                )

    def gives_points(self, student: Student) -> bool:
        return any(row.points is not None for row in self._rows.get(student, {}).values())

    def marks(self, student: Student, team: Student | None) -> list[tuple[Adjustment, HandMark]]:
        """Those that apply to a student. Of two for one exercise, the later counts."""
        return [(r, self._marks[r]) for r in self._for(student, team) if r in self._marks]

    def apply(self, grade: Grade, team: Student | None = None) -> Grade:
        for row in self._for(grade.student, team):
            by_hand = self._marks.get(row)
            marks = (_adjusted(m, row, by_hand) if m.id == row.exercise else m for m in grade.marks)
            comment = grade.comment if row.exercise else _joined(grade.comment, row.comment)
            grade = replace(grade, marks=tuple(marks), comment=comment)
        return grade

    def _for(self, student: Student, team: Student | None) -> Iterator[Adjustment]:
        """A student's own row overrides their team's, and that the row for everybody."""
        for whose in dict.fromkeys((None, team, student)):
            yield from self._rows.get(whose, {}).values()


def _adjusted(mark: Mark, row: Adjustment, by_hand: HandMark | None) -> Mark:
    mark = replace(mark, comment=_joined(mark.comment, row.comment))
    if not by_hand:
        return mark
    replaced = mark.replaced if mark.status == "by hand" else mark.points
    reason = "Your instructor set this mark."
    # A mark for everybody is no sign that this student's work was looked at.
    concerns = mark.concerns if row.student == EVERYBODY else ()
    mark = replace(mark, status="by hand", reason=reason, concerns=concerns)
    return replace(mark, points=round(by_hand.share * mark.max_points, 2), replaced=replaced)


def _joined(earlier: str, comment: str) -> str:
    return earlier if comment in earlier else f"{earlier}\n{comment}".strip()
