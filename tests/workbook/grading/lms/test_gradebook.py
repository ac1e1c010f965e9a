import csv
import io
import unicodedata
from pathlib import Path

import pytest

from nanocore.errors import NanocoreError
from nanocore.workbook.grading.lms.gradebook import Gradebook
from nanocore.workbook.grading.reports.writing import Row

COLUMNS = {"canvas": ("workbook", 6), "moodle": (None, 4)}


def export(lms):
    text = (Path(__file__).parents[1] / "data" / f"{lms}.csv").read_text(encoding="utf-8")
    return list(csv.reader(io.StringIO(text)))


def grade(student, id="", total=5.5, status="graded"):
    return Row(student, id, False, total, status, [], "")


def fill(folder, rows, grades, column=None, encoding="utf-8", delimiter=",", worth=6):
    with (folder / "in.csv").open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)
    notes = Gradebook(folder / "in.csv", column).fill(grades, worth, folder / "out.csv")
    assert (folder / "out.csv").read_bytes()[:3] == (folder / "in.csv").read_bytes()[:3]
    with (folder / "out.csv").open(encoding=encoding, newline="") as file:
        return list(csv.reader(file, delimiter=delimiter)), notes


@pytest.mark.parametrize("lms", COLUMNS)
@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_only_the_marks_change_and_the_unmatched_are_named(tmp_path, lms, delimiter, encoding):
    (column, index), rows = COLUMNS[lms], export(lms)
    grades = [grade("x", "101"), grade("y", "102", 0), grade("Mei Ng", "999")]
    filled, notes = fill(tmp_path, rows, grades, column, encoding, delimiter)
    rows[-3][index], rows[-2][index] = "5.5", "0"
    assert filled == rows
    assert notes[0] == "Mei Ng (999) matches no row of the gradebook."
    assert notes[1].replace(",", "") == "王 芳 has no submission."


@pytest.mark.parametrize("lms", COLUMNS)
def test_folders_match_by_name_or_login(tmp_path, lms):
    names = [unicodedata.normalize("NFD", "jörg_müller"), "MNG", "王 芳"]
    filled, notes = fill(tmp_path, export(lms), [*map(grade, names)], COLUMNS[lms][0])
    assert ([row[COLUMNS[lms][1]] for row in filled[-3:]], notes) == (["5.5"] * 3, [])


def test_nothing_doubtful_is_filled_in(tmp_path):
    rows = [*export("moodle"), ["Participant 104", "Jörg Müller", *[""] * 6]]
    grades = [grade("Jörg Müller"), grade("mng"), grade("Mei Ng")]
    filled, notes = fill(tmp_path, rows, [*grades, grade("", "103", 3, "partly graded")])
    assert filled == rows
    assert "Jörg Müller matches 2 rows of the gradebook." in notes
    assert "Mei Ng was left as it was: 2 submissions match." in notes
    assert "王 芳 was left as it was: partly graded." in notes


def test_a_worksheet_in_another_language_keeps_its_decimal_comma(tmp_path):
    rows = [["ID", "Name", "Bewertung", "Bestwertung"], ["Teilnehmer/in7", "Mei Ng", "", "100,00"]]
    with pytest.raises(NanocoreError, match=r"--column.*'Bewertung'"):
        fill(tmp_path, rows, [])
    filled, notes = fill(tmp_path, rows, [grade("", "7")], "Bewertung", delimiter=";")
    assert filled[1][2] == "5,5"
    assert "`total = 100`" in notes[0]


@pytest.mark.parametrize("lms", COLUMNS)
def test_an_export_that_went_through_a_spreadsheet_still_fits(tmp_path, lms):
    rows = [["102.0" if cell == "102" else cell for cell in row[::-1]] for row in export(lms)]
    lines = ["sep=;", "Spring term;;;", "", *map(";".join, rows), ";;;"]
    (tmp_path / "in.csv").write_text("\r\n".join(lines), encoding="utf-8")
    book = Gradebook(tmp_path / "in.csv", COLUMNS[lms][0])
    assert len(book.fill([grade("", "102")], 6, tmp_path / "out.csv")) == 2
    rows[-2][-1 - COLUMNS[lms][1]] = "5.5"
    assert (tmp_path / "out.csv").read_text(encoding="utf-8").splitlines() == [*map(";".join, rows)]


def test_what_cannot_be_filled_in_is_refused_with_the_cause(tmp_path):
    with pytest.raises(NanocoreError, match=r"'Quiz \(70\)', 'Workbook \(71\)'"):
        fill(tmp_path, export("canvas"), [])
    with pytest.raises(NanocoreError, match="UTF-8"):
        fill(tmp_path, export("moodle"), [], encoding="utf-16")
    with pytest.raises(NanocoreError, match="neither"):
        fill(tmp_path, [["name", "grade"], ["Mei", ""]], [])
