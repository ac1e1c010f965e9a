"""The cells of an .xlsx file, as the text that a person sees in them."""

import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

import openpyxl

from nanocore.errors import NanocoreError

MAX_UNPACKED_BYTES = 50 * 2**20
MAX_CELLS = 2_000_000  # From A1 to the last one that is used.


def read_tabs(path: Path) -> dict[str, dict[int, list[str]]]:
    """The rows of each visible tab, by their numbers. Blank rows are left out."""
    results, formulas = _load(path, data_only=True), _load(path, data_only=False)
    tabs = {}
    for tab in (each for each in results.worksheets if each.sheet_state == "visible"):
        if tab.max_row * tab.max_column > MAX_CELLS:
            raise NanocoreError(f"{path}: {tab.title} is past the limit of {MAX_CELLS:,} cells.")
        for cell in (cell for row in formulas[tab.title].iter_rows() for cell in row):
            result = tab[cell.coordinate]
            if cell.data_type == "f" and result.value is None and result.data_type == "n":
                raise NanocoreError(
                    f"{path}: the formula in {cell.coordinate} has no result. "
                    "Open the file in a spreadsheet, and save it."
                )
        rows = {n: [*map(_text, row)] for n, row in enumerate(tab.iter_rows(), 1)}
        for merged in tab.merged_cells.ranges:  # One value stands for each row that it spans.
            for n in range(merged.min_row, merged.max_row + 1):
                rows[n][merged.min_col - 1] = rows[merged.min_row][merged.min_col - 1]
        tabs[tab.title] = {n: row for n, row in rows.items() if any(map(str.strip, row))}
    return tabs


def _load(path: Path, *, data_only: bool) -> openpyxl.Workbook:
    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            size = sum(each.file_size for each in zipfile.ZipFile(file).infolist())
            if size > MAX_UNPACKED_BYTES:
                raise ValueError(f"it unpacks to more than {MAX_UNPACKED_BYTES // 2**20} MB")
            return openpyxl.load_workbook(file, data_only=data_only)
    except Exception as error:  # A damaged zip can raise nearly anything.
        raise NanocoreError(f"{path} cannot be read as .xlsx: {error}") from None


def _text(cell: Any) -> str:
    """A cell that shows 80% holds 0.8, and one that shows 007 may hold 7."""
    if type(cell.value) not in (int, float):
        return "" if cell.value is None else str(cell.value)
    form = cell.number_format
    if "%" in re.sub(r'"[^"]*"|\\.', "", form):
        return f"{100 * cell.value:.12g}%"
    if "%" in form:  # The sign is only painted on.
        return f"{cell.value:.15g}%"
    if "?/" in form:  # 8/10, kept as a fraction.
        return f"{cell.value:.15g}/1"
    return f"{cell.value:.15g}".zfill(len(form) if set(form) == {"0"} else 0)
