"""Fills in a gradebook exported from Canvas, or a grading worksheet from Moodle."""

import codecs
import csv
import io
import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from nanocore.errors import NanocoreError
from nanocore.workbook.grading.marking.marks import figure
from nanocore.workbook.grading.reports.writing import Row

_PARTICIPANT = re.compile(r"\D+(\d+)")  # "Participant 12", in any language.
_USER = re.compile(r"(\d+)(?:\.0)?")
_ASSIGNMENT = re.compile(r"(.*?) ?\((\d+)\)")  # Canvas puts the id after the title.
_END_OF_CELL = re.compile(r'\w[" ]*[,;\t]')
_NUMBER = re.compile(r"\d+([.,]\d+)?")


class Gradebook:
    """Reading it checks it, so that a mistake shows before the class is graded."""

    def __init__(self, path: Path, column: str | None = None) -> None:
        self._path = path
        raw = path.read_bytes()
        self._encoding = "utf-8-sig" if raw.startswith(codecs.BOM_UTF8) else "utf-8"
        try:
            self._delimiter, (self._header, *rows) = _table(raw.decode(self._encoding))
        except (UnicodeError, csv.Error) as error:
            raise NanocoreError(f"{path} is not CSV in UTF-8. Export it again. ({error})") from None
        self._rows = [row + [""] * (len(self._header) - len(row)) for row in rows]
        self._titles = [_plain(title) for title in self._header]
        self._is_canvas = {"student", "id"} <= set(self._titles)
        self._people = [row for row in self._rows if self._id(row)]
        if not self._people:
            raise NanocoreError(
                f"{path} is neither a Canvas gradebook (a first line with Student and ID) nor a "
                "Moodle grading worksheet (a first column of `Participant 12`), or lists nobody."
            )
        self._column = self._find_column(column)

    def fill(self, grades: Sequence[Row], worth: float, target: Path) -> list[str]:
        """Write a copy with the totals in it, and say who and what did not match."""
        notes, most = [], self._most()
        if most and (theirs := float(most.replace(",", "."))) != worth:
            advice = f"To scale them, put `total = {figure(theirs)}` in the --points file."
            notes.append(f"The column is out of {most}, the marks of {figure(worth)}. {advice}")
        claims = defaultdict(list)
        for grade, found in zip(grades, self._matches(grades), strict=True):
            if len(found) == 1:
                claims[min(found)].append(grade)
            else:
                rows = f"{len(found)} rows" if found else "no row"
                notes.append(f"{grade.label} matches {rows} of the gradebook.")
        point = "," if "," in most else "."
        for index, row in enumerate(self._people):
            name = self._names(row)[0]
            match claims[index]:
                case [grade] if grade.is_final:
                    row[self._column] = figure(grade.total).replace(".", point)
                case [grade]:
                    notes.append(f"{name} was left as it was: {grade.status}.")
                case []:
                    notes.append(f"{name} has no submission.")
                case several:
                    notes.append(f"{name} was left as it was: {len(several)} submissions match.")
        with target.open("w", encoding=self._encoding, newline="") as file:
            csv.writer(file, delimiter=self._delimiter).writerows([self._header, *self._rows])
        return notes

    def _cell(self, row: list[str], title: str, usual: int | None = None) -> str:
        """Moodle translates its titles, so there a column is also known by its usual place."""
        index = self._titles.index(title) if title in self._titles else usual
        return row[index].strip() if index is not None and index < len(row) else ""

    def _id(self, row: list[str]) -> str:
        if self._is_canvas:
            found = _USER.fullmatch(self._cell(row, "id"))
        else:
            found = _PARTICIPANT.fullmatch(self._cell(row, "identifier", 0))
        return found[1] if found else ""

    def _names(self, row: list[str]) -> list[str]:
        if self._is_canvas:
            return [self._cell(row, title) for title in ("student", "sis user id", "sis login id")]
        return [self._cell(row, "full name", 1), self._cell(row, "email address", 2)]

    def _most(self) -> str:
        """What the column is out of, as written there, if it says."""
        if self._is_canvas:  # "Points Possible" is among the rows that have no ID.
            cells = [row[self._column].strip() for row in self._rows if not self._id(row)]
        else:
            cells = [self._cell(self._people[0], "maximum grade", self._column + 1)]
        return next(filter(_NUMBER.fullmatch, cells), "")

    def _find_column(self, wanted: str | None) -> int:
        assignments = {i: m for i, t in enumerate(self._titles) if (m := _ASSIGNMENT.fullmatch(t))}
        found = list(assignments)
        if wanted or not self._is_canvas:
            key = _plain(wanted or "Grade")
            found = [i for i, title in enumerate(self._titles) if title == key]
            found = found or [i for i, title in assignments.items() if key in title.groups()]
        if len(found) != 1:
            titles = [self._header[i] for i in assignments if self._is_canvas] or self._header
            choices = ", ".join(map(repr, titles))
            raise NanocoreError(f"Use --column to say which of {self._path} to fill: {choices}.")
        return found[0]

    def _matches(self, grades: Sequence[Row]) -> Iterator[set[int]]:
        """By the LMS's id if the download gave one, and otherwise by a name, login or address."""
        by_id, by_name = defaultdict(set), defaultdict(set)
        for index, row in enumerate(self._people):
            by_id[self._id(row)].add(index)
            for name in filter(_words, self._names(row)):
                by_name[_words(name)].add(index)
                by_name[_words(name.partition("@")[0])].add(index)
        for grade in grades:
            yield by_id[grade.id] if grade.id else by_name[_words(grade.student)]


def _table(text: str) -> tuple[str, list[list[str]]]:
    """The separator, and the rows from the header on. Titles and blank rows are left out."""
    lines = io.StringIO(text, newline="")
    body = list(itertools.dropwhile(lambda line: len(_END_OF_CELL.findall(line)) < 2, lines))
    delimiter = max(",;\t", key="".join(body[:1]).count)
    rows = csv.reader(body, delimiter=delimiter, strict=True)
    return delimiter, [row for row in rows if any(map(str.strip, row))] or [[]]


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _words(name: str) -> tuple[str, ...]:
    """The same for "Ng, Mei" and "mei_ng"."""
    return tuple(sorted(filter(None, re.split(r"[\s,._-]+", _plain(name)))))
