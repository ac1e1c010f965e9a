"""Reads the marks and comments that the instructor gives by hand, in a spreadsheet."""

import re
from dataclasses import dataclass
from pathlib import Path

from nanocore.errors import NanocoreError
from nanocore.workbook.grading.intake.sheets import plain, read_sheet
from nanocore.workbook.grading.marking.assignment import Assignment

EVERYBODY = "*"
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
    # One with neither is a line of a sheet that is still being filled in.
    return [each for each in adjustments if each.points is not None or each.comment]


def _adjustment(line: int, cells: dict[str, str], assignment: Assignment) -> Adjustment:
    student, exercise, points, comment = (cells.get(title, "") for title in COLUMNS)
    # A spreadsheet turns 01 into 1.0, and grades.csv puts an apostrophe before a formula.
    student, exercise = (re.sub(r"^'|(?<=\d)[.,]0+$", "", cell) for cell in (student, exercise))
    comment = comment.replace("\r\n", "\n")
    if not student:
        raise NanocoreError(f"It names no student. {EVERYBODY} stands for everybody.")
    if points and not exercise:
        raise NanocoreError("It has points, and names no exercise.")
    id = exercise and assignment.question(plain(exercise)).id
    if points.isdigit() and comment.isdigit():
        raise NanocoreError(f"The comment is {comment}. For a decimal, write {points}.{comment}.")
    if not points:
        return Adjustment(line, student, id, None, comment)
    value, out_of = _points(f"{points}/{cells[OUT_OF]}" if cells.get(OUT_OF) else points)
    return Adjustment(line, student, id, value, comment, out_of)


def _points(text: str) -> tuple[float, float | None]:
    """Points, and what they are out of if they are a share: 80% or 8/10."""
    if found := _POINTS.fullmatch(plain(text).replace(",", ".")):
        points, out_of = float(found[1]), 100 if found[2] else float(found[3]) if found[3] else None
        if out_of is None or points <= out_of:
            return points, out_of
    raise NanocoreError(f"{text!r} is not the mark to give: points, or a share as in 80% or 8/10.")
