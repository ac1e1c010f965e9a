"""Who is in a class, from a gradebook export or a plain list."""

import re
from pathlib import Path

from nanocore.errors import NanocoreError
from nanocore.workbook.course.incidents.classes import Pupil
from nanocore.workbook.course.workbook import Workbook
from nanocore.workbook.grading.intake.sheets import plain, read_sheet
from nanocore.workbook.grading.intake.students import Student, find_submissions
from nanocore.workbook.grading.lms.gradebook import Gradebook, NotAGradebook

MAX_PUPILS = 10_000
_TITLES = ("id", "student id", "username", "login", "email", "student", "name")
# An id has a digit or an @, or is a login in lower case before a full name.
_ID_AND_NAME = re.compile(r"(\S*[\d@]\S*|[a-z._-]+(?=\s+[^\sa-z]\S*\s+\S))\s+(.*[^\W\d].*)")


def read_class_list(path: Path) -> list[Pupil]:
    """A plain list has an id on each line, and after it any names. It may have a header."""
    gradebook = _as_gradebook(path)
    people = gradebook.people if gradebook else []
    pupils = [Pupil(p.id, (p.name, *p.aliases)) for p in people] or _plain_list(path)
    if not 0 < len(pupils) <= MAX_PUPILS:
        raise NanocoreError(f"{path} must list from 1 to {MAX_PUPILS:,} students, an id a line.")
    seen = set[str]()
    for pupil in pupils:
        if plain(pupil.id) in seen:
            raise NanocoreError(f"{path} lists {pupil.id} twice.")
        seen.add(plain(pupil.id))
    return pupils


def recipients(class_list: Path, download: Path | None) -> list[Student]:
    """Whom the LMS can give a file. Canvas can only answer an upload, so it takes a download."""
    if download:
        with find_submissions(download, Workbook.find(), class_list) as found:
            if not (students := [each.student for each in found if each.student.upload]):
                raise NanocoreError(f"{download} is no download from Canvas with a zip in it.")
            return students
    gradebook = _as_gradebook(class_list)
    people = gradebook.people if gradebook and not gradebook.is_canvas else []
    return [Student(person.name, person.id, lms="moodle") for person in people]


def _as_gradebook(path: Path) -> Gradebook | None:
    """A list of logins such as `s101` has the look of `Participant 101`, but few columns."""
    try:
        gradebook = Gradebook(path, to_fill=False)
    except NotAGradebook:
        return None
    return gradebook if gradebook.is_english or len(gradebook.people[0].cells) > 6 else None


def _plain_list(path: Path) -> list[Pupil]:
    sheet = read_sheet(path, lambda cells: any(title in cells for title in _TITLES))
    sheet = sheet if sheet.header else read_sheet(path, any)
    titles = [plain(cell) for cell in sheet.header]
    column = next((titles.index(title) for title in _TITLES if title in titles), None)
    rows = ({1: sheet.header} if column is None and titles else {}) | sheet.rows
    pupils = []
    for line, row in rows.items():
        cells = [cell.strip() for cell in row]
        if not column and (both := _ID_AND_NAME.fullmatch(cells[0])):  # 101 Ng, Mei
            cells = [both[1], " ".join([both[2], *cells[1:2]]).strip(), both[2], *cells[1:]]
        if not (id := "".join(cells[column or 0 :][:1])):
            raise NanocoreError(f"{path}, line {line}: there is no id.")
        names = tuple(dict.fromkeys(cell for cell in cells if cell not in ("", id)))
        pupils.append(Pupil(re.sub(r"^(\d+)\.0$", r"\1", id), names))  # A spreadsheet's 1001.0.
    pupils = [pupil for pupil in pupils if any(map(str.isalnum, pupil.id))]  # No ruled lines.
    numbers = [pupil.id.isdigit() for pupil in pupils]
    if column is None and numbers[2:] and all(numbers[1:]) and not numbers[0]:
        raise NanocoreError(f"{path} starts with {pupils[0].id!r}. If it is a title, write `id`.")
    return pupils
