"""Who is in a class, from a gradebook export or a plain list."""

import re
from pathlib import Path

from nanocore.errors import NanocoreError
from nanocore.workbook.course.incidents.classes import Pupil
from nanocore.workbook.grading.intake.sheets import plain, read_sheet
from nanocore.workbook.grading.lms.gradebook import Gradebook

MAX_PUPILS = 10_000
_TITLES = ("id", "student id", "username", "login", "email", "student", "name")


def read_class_list(path: Path) -> list[Pupil]:
    """A plain list has an id on each line, and after it any names. It may have a header."""
    try:
        people = Gradebook(path, to_fill=False).people
        pupils = [Pupil(person.id, (person.name, *person.aliases)) for person in people]
    except NanocoreError:
        pupils = _plain_list(path)
    if not 0 < len(pupils) <= MAX_PUPILS:
        raise NanocoreError(f"{path} must list from 1 to {MAX_PUPILS:,} students, an id a line.")
    seen = set[str]()
    for pupil in pupils:
        if plain(pupil.id) in seen:
            raise NanocoreError(f"{path} lists {pupil.id} twice.")
        seen.add(plain(pupil.id))
    return pupils


def _plain_list(path: Path) -> list[Pupil]:
    sheet = read_sheet(path, lambda cells: any(title in cells for title in _TITLES))
    sheet = sheet if sheet.header else read_sheet(path, any)
    titles = [plain(cell) for cell in sheet.header]
    column = next((titles.index(title) for title in _TITLES if title in titles), None)
    rows = ({1: sheet.header} if column is None and titles else {}) | sheet.rows
    pupils = []
    for line, row in rows.items():
        cells = [cell.strip() for cell in row]
        if not (id := "".join(cells[column or 0 :][:1])):
            raise NanocoreError(f"{path}, line {line}: there is no id.")
        names = tuple(cell for cell in cells if cell not in ("", id))
        pupils.append(Pupil(re.sub(r"^(\d+)\.0$", r"\1", id), names))  # A spreadsheet's 1001.0.
    return pupils
