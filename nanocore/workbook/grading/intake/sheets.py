"""Reads CSV and .xlsx as spreadsheets and learning platforms save them."""

import codecs
import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from nanocore.errors import NanocoreError, require_extra

MAX_BYTES = 100 * 2**20
MAX_TITLE_LINES = 20


@dataclass(frozen=True)
class Sheet:
    header: list[str]
    rows: dict[int, list[str]]  # By the line that each starts on. Blank rows are left out.
    delimiter: str = ","
    encoding: str = "utf-8"


def read_sheet(path: Path, is_header: Callable[[list[str]], bool]) -> Sheet:
    """The table that starts at the first header. Without one, the sheet is empty."""
    if path.stat().st_size > MAX_BYTES:
        raise NanocoreError(f"{path} is larger than the limit of {MAX_BYTES // 2**20} MB.")
    raw = path.read_bytes()
    if raw.startswith(b"PK\3\4"):
        return _from_xlsx(path, is_header)
    encoding = "utf-8-sig" if raw.startswith(codecs.BOM_UTF8) else "utf-8"
    try:
        if b"\0" in raw:  # UTF-16 or .xls, either of which may happen to decode.
            raise UnicodeError("it is not plain text")
        lines = io.StringIO(raw.decode(encoding), newline="").readlines()
    except UnicodeError as error:
        advice = f'Save it as "CSV UTF-8" or .xlsx. ({error})'
        raise NanocoreError(f"{path} is not CSV in UTF-8. {advice}") from None
    csv.field_size_limit(MAX_BYTES)  # Moodle puts a whole essay in one cell.
    for start, line in enumerate(lines[:MAX_TITLE_LINES]):
        delimiter = max(",;\t", key=re.sub(r'"[^"]*"', "", line).count)
        if is_header([plain(cell) for cell in next(csv.reader([line], delimiter=delimiter))]):
            rows = _rows(path, lines, start, delimiter)
            return Sheet(rows.pop(start + 1), rows, delimiter, encoding)
    return Sheet([], {})


def _from_xlsx(path: Path, is_header: Callable[[list[str]], bool]) -> Sheet:
    require_extra("xlsx", f"Reading {path}", "openpyxl")
    from nanocore.workbook.grading.intake.xlsx import read_tabs

    found = {}
    for tab, rows in read_tabs(path).items():
        first = (n for n in rows if n <= MAX_TITLE_LINES)
        if top := next((n for n in first if is_header([*map(plain, rows[n])])), None):
            found[tab] = Sheet(rows[top], {n: row for n, row in rows.items() if n > top})
    if len(found) > 1:
        raise NanocoreError(f"{path} has the table in {' and '.join(found)}. Keep it in one tab.")
    return next(iter(found.values()), Sheet([], {}))


def _rows(path: Path, lines: list[str], start: int, delimiter: str) -> dict[int, list[str]]:
    reader = csv.reader(lines[start:], delimiter=delimiter, strict=True)
    rows, line = {}, start + 1
    try:
        for row in reader:
            if any(map(str.strip, row)):
                rows[line] = row
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise NanocoreError(f"{path}, line {line}: a quote is out of place ({error}).") from None
    return rows


def to_csv(rows: Iterable[Iterable[str]], delimiter: str = ",") -> str:
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(rows)
    return text.getvalue()


def plain(text: str) -> str:
    """Without the differences of letter case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def words(name: str) -> tuple[str, ...]:
    """The same for "Ng, Mei" and "mei_ng"."""
    return tuple(sorted(filter(None, re.split(r"[\s,._-]+", plain(name)))))
