"""Fills in a gradebook exported from Canvas, or a grading worksheet from Moodle."""

import codecs
import csv
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from nanocore.errors import NanocoreError
from nanocore.workbook.grading.marks import figure
from nanocore.workbook.grading.reports import Row

_PARTICIPANT = re.compile(r"\D+(\d+)")  # "Participant 12", in any language.
_ASSIGNMENT = re.compile(r"(.*?) ?\((\d+)\)")  # Canvas puts the id after the title.
_CANVAS_NAMES = ("student", "id", "sis user id", "sis login id")


class Gradebook:
    """Reading it checks it, so that a mistake shows before the class is graded."""

    def __init__(self, path: Path, column: str | None = None) -> None:
        self._path = path
        raw = path.read_bytes()
        self._encoding = "utf-8-sig" if raw.startswith(codecs.BOM_UTF8) else "utf-8"
        try:
            text = raw.decode(self._encoding).lstrip()
            self._delimiter = max(",;\t", key=text.partition("\n")[0].count)
            lines = io.StringIO(text, newline="")
            rows = list(csv.reader(lines, delimiter=self._delimiter, strict=True))
        except (UnicodeError, csv.Error) as error:
            raise NanocoreError(f"{path} is not CSV in UTF-8. Export it again. ({error})") from None
        self._header, *rows = [row for row in rows if any(map(str.strip, row))] or [[]]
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
        most = self._most()
        claims = defaultdict(list)
        notes = []
        for grade, found in zip(grades, self._matches(grades), strict=True):
            if len(found) == 1:
                claims[min(found)].append(grade)
            else:
                rows = f"{len(found)} rows" if found else "no row"
                notes.append(f"{grade.label} matches {rows} of the gradebook.")
        for index, row in enumerate(self._people):
            name = row[self._titles.index("student") if self._is_canvas else 1]
            match claims[index]:
                case [grade] if grade.is_final:
                    row[self._column] = figure(grade.total).replace(
                        ".", "," if "," in most else "."
                    )
                case [grade]:
                    notes.append(f"{name} was left as it was: {grade.status}.")
                case []:
                    notes.append(f"{name} has no submission.")
                case several:
                    notes.append(f"{name} was left as it was: {len(several)} submissions match.")
        if most and float(most.replace(",", ".")) != worth:
            advice = (
                f"To scale them, put `total = {figure(float(most.replace(',', '.')))}` in --points."
            )
            notes.insert(0, f"The column is out of {most}, and the marks {figure(worth)}. {advice}")
        with target.open("w", encoding=self._encoding, newline="") as file:
            csv.writer(file, delimiter=self._delimiter).writerows([self._header, *self._rows])
        return notes

    def _id(self, row: list[str]) -> str:
        if self._is_canvas:
            return row[self._titles.index("id")].strip()
        found = _PARTICIPANT.fullmatch(row[0].strip())
        return found[1] if found and len(row) > 1 else ""

    def _find_column(self, wanted: str | None) -> int:
        assignments = {i: m for i, t in enumerate(self._titles) if (m := _ASSIGNMENT.fullmatch(t))}
        if wanted or not self._is_canvas:
            key = _plain(wanted or "Grade")
            found = [i for i, title in enumerate(self._titles) if title == key]
            found = found or [i for i, title in assignments.items() if key in title.groups()]
        else:
            found = list(assignments)
        if len(found) != 1:
            choices = ", ".join(
                repr(self._header[i]) for i in assignments or range(len(self._header))
            )
            raise NanocoreError(f"Use --column to say which of {self._path} to fill: {choices}.")
        return found[0]

    def _most(self) -> str:
        """What the column is out of, as written there, if it says."""
        if self._is_canvas:  # "Points Possible" is among the rows that have no ID.
            cells = [row[self._column] for row in self._rows if not self._id(row)]
        else:  # "Maximum Grade" is the next column.
            cells = self._people[0][self._column + 1 : self._column + 2]
        return next((c.strip() for c in cells if re.fullmatch(r"\s*\d+([.,]\d+)?\s*", c)), "")

    def _matches(self, grades: Sequence[Row]) -> Iterator[set[int]]:
        """By the LMS's id if the download gave one, and otherwise by a name, login or address."""
        by_id, by_name = defaultdict(set), defaultdict(set)
        for index, row in enumerate(self._people):
            by_id[self._id(row)].add(index)
            cells = row[1:3]
            if self._is_canvas:
                cells = [row[i] for i, title in enumerate(self._titles) if title in _CANVAS_NAMES]
            for cell in filter(str.strip, cells):
                by_name[_words(cell)].add(index)
                by_name[_words(cell.partition("@")[0])].add(index)
        for grade in grades:
            yield by_id[grade.id] if grade.id else by_name[_words(grade.student)]


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def _words(name: str) -> tuple[str, ...]:
    """The same for "Ng, Mei" and "mei_ng"."""
    return tuple(sorted(filter(None, re.split(r"[\s,._-]+", _plain(name)))))
