"""A gradebook exported from Canvas, or a grading worksheet from Moodle."""

import html
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from nanocore.atomic import write_whole
from nanocore.errors import NanocoreError
from nanocore.workbook.grading.intake.sheets import plain, read_sheet, to_csv
from nanocore.workbook.grading.marking.marks import Grade, figure
from nanocore.workbook.grading.options import command

_PARTICIPANT = re.compile(r"(\D+)(\d+)")  # "Participant 12", in any language.
_USER = re.compile(r"(\d+)(?:\.0)?")
_ASSIGNMENT = re.compile(r"(.*?) ?\((\d+)\)")  # Canvas puts the id after the title.
_NUMBER = re.compile(r"(-?[\d.,' ]*?\d)(?:[.,](\d+))?")  # The last separator is the decimal one.
_OUR_COMMENT = re.compile(r"\s*\[Marks: [^\]]*\]")
_IDENTITY = (  # Canvas's columns.
    *("student", "lastname", "firstname", "id", "sis user id", "sis login id"),
    *("integration id", "root account", "section"),
)
# "No", in some of Moodle's languages.
_NO = "no nein non não nee nej nei ei nie ne nem nu όχι нет tidak không 否 いいえ 아니오"


class NotAGradebook(NanocoreError):
    """The file can be read, and is something else."""


@dataclass(frozen=True, eq=False)
class Person:
    """One row."""

    id: str
    name: str
    aliases: tuple[str, ...]  # Logins, addresses and the school's own numbers.
    groups: tuple[str, ...]  # The cells that could hold the name of their Moodle team.
    late: bool
    cells: list[str]


class Gradebook:
    """Reading it checks it, so that a mistake shows before the class is graded."""

    def __init__(self, path: Path, column: str | None = None, *, to_fill: bool = True) -> None:
        self.path = path
        self._sheet = sheet = read_sheet(path, lambda cells: sum(map(bool, cells)) > 2)
        rows = [row + [""] * (len(sheet.header) - len(row)) for row in sheet.rows.values()]
        self._titles = titles = [plain(title) for title in sheet.header]
        self.is_canvas = "id" in titles and ("student" in titles or "lastname" in titles)
        self.is_english = self.is_canvas or "identifier" in titles
        self.has_teams = not self.is_canvas and "group" in titles
        if not (listed := [row for row in rows if self._id(row)]):
            raise NotAGradebook(
                f"{path} is neither a Canvas gradebook (a first line with Student and ID) nor a "
                "Moodle grading worksheet (a first column of `Participant 12`), or lists nobody."
            )
        self._column = self._find_column(column) if to_fill else len(titles)
        self.people = [self._person(row) for row in listed]
        self._heads = self._points_possible(rows, listed[0]) if self.is_canvas else []
        self._names = Counter(person.name for person in self.people)
        id, count = Counter(person.id for person in self.people).most_common(1)[0]
        if to_fill and count > 1:
            raise NanocoreError(f"{path} has {count} rows with the id {id}. Export it again.")

    @property
    def column_title(self) -> str:
        return self._sheet.header[self._column]

    @property
    def column_ids(self) -> list[str]:
        """What tells this column from another assignment's. In Moodle, that is its people's ids."""
        if not self.is_canvas:
            return [person.id for person in self.people]
        title = self._titles[self._column]
        return [found[2] if (found := _ASSIGNMENT.fullmatch(title)) else title]

    def fill(self, marks: Mapping[Person, Grade], worth: float, to: Path, scale: bool) -> list[str]:
        """Write the upload. Name each person who is left out of it, and each mark that changes."""
        most = self._most()
        theirs, changed, left, filled = _number(most), [], [], set()
        if misfit := self._misfit(most, worth, scale, to.parent):
            marks, left = {}, [f"No mark was filled in: {misfit}"]
        elif theirs is None and self.is_canvas:
            left.append(f"{self.path} has no Points Possible. Make sure that is {figure(worth)}.")
        point = "," if re.search(r",\d+$", most) else "."
        for person, grade in marks.items():
            name, before = self.called(person), person.cells[self._column].strip()
            if hindrance := self._hindrance(person, before):
                left.append(f"{name} was left as it was: {hindrance}.")
                continue
            total = round((grade.total or 0) * (theirs or worth) / worth, 2)
            if _number(before) != total:
                person.cells[self._column] = figure(total).replace(".", point)
                if _number(before) is not None:
                    changed.append(f"{name} changes from {before} to {figure(total)}.")
            if plain(self._cell(person.cells, "status")).startswith("draft"):
                left.append(f"{name} has a mark for a draft, which they never submitted.")
            self._comment(person, grade)
            filled.add(person.id)
        self._write(filled, to)
        return left + changed

    def _misfit(self, most: str, worth: float, scale: bool, out: Path) -> str:
        theirs = _number(most)
        if theirs is None and (most or ("scale" in self._titles and not self.is_canvas)):
            held = f"a scale, or a slip: {most[:40]!r}" if most else "a scale"
            return f"in place of a maximum, the column has {held}."
        if theirs == 0:
            return "the column is out of 0. Correct that in the LMS."
        if theirs not in (None, worth) and not scale:
            why = f"the column is out of {most}, and the marks of {figure(worth)}"
            return f"{why}. To scale them:{command(out, '--scale')}"
        return ""

    def _write(self, ids: set[str], target: Path) -> None:
        """Any other row or column could only put back what the LMS held at the time of the export.

        Moodle's worksheet is about one assignment, and its import needs the other columns.
        """
        titles = enumerate(self._titles)
        kept = [i for i, t in titles if not self.is_canvas or t in _IDENTITY or i == self._column]
        rows = [self._sheet.header, *self._heads, *(p.cells for p in self.people if p.id in ids)]
        text = to_csv(([row[index] for index in kept] for row in rows), self._sheet.delimiter)
        write_whole(target, text.encode(self._sheet.encoding))

    def called(self, person: Person) -> str:
        return f"{person.name} ({person.id})" if self._names[person.name] > 1 else person.name

    def is_excused(self, person: Person) -> bool:
        return plain(person.cells[self._column]) in ("ex", "excused")

    def _hindrance(self, person: Person, cell: str) -> str:
        if self.is_excused(person):
            return f"excused ({cell})"
        if cell not in ("", "-") and _number(cell) is None:
            return f"the cell holds {cell}, which is not points"  # Such as N/A, or a letter.
        words = {self._cell(person.cells, "grade can be changed", self._column + n) for n in (2, 3)}
        is_locked = not self.is_canvas and any(plain(word) in _NO.split() for word in words)
        return "the grade is locked in Moodle" if is_locked else ""

    def _comment(self, person: Person, grade: Grade) -> None:
        """Ours stands in brackets after the instructor's own, so that a later run can renew it."""
        if not self.is_canvas and "feedback comments" in self._titles:
            index = self._titles.index("feedback comments")
            parts = (
                f"{mark.number}: {figure(mark.points)} of {figure(mark.max_points)}. {mark.comment}"
                for mark in grade.marks
            )
            ours = html.escape(" ".join(" ".join([*parts, grade.comment]).split()), quote=False)
            theirs = _OUR_COMMENT.sub("", person.cells[index])
            person.cells[index] = f"{theirs} [Marks: {ours.replace(']', '&#93;')}]".lstrip()

    def _cell(self, row: list[str], title: str, usual: int | None = None) -> str:
        """Moodle translates its titles, so in another language a column is known by its place."""
        index = self._titles.index(title) if title in self._titles else None
        index = usual if index is None and not self.is_english else index
        return row[index].strip() if index is not None and 0 <= index < len(row) else ""

    def _id(self, row: list[str]) -> str:
        if self.is_canvas:
            return found[1] if (found := _USER.fullmatch(self._cell(row, "id"))) else ""
        found = _PARTICIPANT.fullmatch(self._cell(row, "identifier", 0))
        return found[2] if found else ""

    def _person(self, row: list[str]) -> Person:
        def cells(*titles: str) -> Iterator[str]:
            return filter(None, (self._cell(row, title) for title in titles))

        if self.is_canvas:
            name = ", ".join(cells("student", "lastname", "firstname"))
            row[self._titles.index("id")] = id = self._id(row)  # Not a spreadsheet's 101.0.
            return Person(id, name, tuple(cells("sis user id", "sis login id")), (), False, row)
        identifier = self._cell(row, "identifier", 0)
        addresses = [cell.strip() for cell in row[: self._column] if "@" in cell]
        # A marker's column may stand between the team's and the grade's.
        groups = {
            self._cell(row, "group", self._column - n) for n in (1, 2) if self._column > n + 1
        }
        return Person(
            self._id(row),
            self._cell(row, "full name", 1) or identifier,
            (identifier, *addresses, *cells("email address", "id number", "username")),
            tuple(filter(None, {*groups, *cells("group")})),
            bool(re.search(r"\blate\b", self._cell(row, "status"))),
            row,
        )

    def _points_possible(self, rows: list[list[str]], first: list[str]) -> list[list[str]]:
        """If it has another name, that row is known by standing just above the first student."""
        nobody = [row for row in rows if not any(self._cell(row, t) for t in _IDENTITY[3:])]
        above = [row for row in rows[: rows.index(first)][-1:] if row in nobody and row[0]]
        return [row for row in nobody if "points possible" in map(plain, row)] or above

    def _most(self) -> str:
        """What the column is out of, as written there, if it says."""
        if not self.is_canvas:
            return self._cell(self.people[0].cells, "maximum grade", self._column + 1)
        return self._heads[0][self._column].strip() if self._heads else ""

    def _find_column(self, wanted: str | None) -> int:
        assignments = {i: m for i, t in enumerate(self._titles) if (m := _ASSIGNMENT.fullmatch(t))}
        found = list(assignments)
        if not self.is_canvas and "grade" in self._titles:
            wanted = "grade"  # Moodle reads no other.
        if wanted or not self.is_canvas:
            key = plain(wanted or "grade")
            found = [i for i, title in enumerate(self._titles) if title == key]
            found = found or [i for i, title in assignments.items() if key in title.groups()]
        if len(found) != 1:
            header = self._sheet.header
            titles = [header[i] for i in assignments if self.is_canvas] or header
            choices = ", ".join(map(repr, titles))
            raise NanocoreError(f"Use --column to say which of {self.path} to fill: {choices}.")
        return found[0]


def _number(cell: str) -> float | None:
    if not (found := _NUMBER.fullmatch(plain(cell))):
        return None
    return float(f"{re.sub(r'[^-0-9]', '', found[1]) or 0}.{found[2] or 0}")
