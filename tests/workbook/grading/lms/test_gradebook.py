import csv
import io
import unicodedata
from pathlib import Path

import pytest

from nanocore.errors import NanocoreError
from nanocore.workbook.grading.intake.students import Student
from nanocore.workbook.grading.lms.gradebook import Gradebook
from nanocore.workbook.grading.lms.roster import Roster
from nanocore.workbook.grading.marking.marks import Grade, Mark
from nanocore.workbook.grading.options import command

# The column, and its place in the upload.
COLUMNS = {"canvas": ("workbook", 5), "moodle": (None, 4)}


def export(lms):
    text = (Path(__file__).parents[1] / "data" / f"{lms}.csv").read_text(encoding="utf-8")
    return list(csv.reader(io.StringIO(text)))


def grade(student, id="", total=5.5, lms="moodle", comment=""):
    marks = (Mark("01_one", "", "failed", total, 6),)
    return Grade(Student(student, id, lms=lms * bool(id)), marks, comment=comment)


def upload(folder, grades, column, worth=6, told=None, scale=False):
    book, rows = Gradebook(folder / "in.csv", column), {row.student: row for row in grades}
    roster = Roster(list(rows), book, told or {}, folder)
    marks = {person: rows[student] for person, student in roster.matched.items()}
    filled = book.fill(marks, worth, folder / "out.csv", scale)
    return [*filled, *roster.notes(), *roster.absent()]


def fill(folder, rows, grades, column=None, encoding="utf-8", delimiter=",", **options):
    with (folder / "in.csv").open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)
    notes = upload(folder, grades, column, **options)
    assert (folder / "out.csv").read_bytes()[:3] == (folder / "in.csv").read_bytes()[:3]
    with (folder / "out.csv").open(encoding=encoding, newline="") as file:
        return list(csv.reader(file, delimiter=delimiter)), notes


@pytest.mark.parametrize("lms", COLUMNS)
@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_an_upload_has_one_column_of_marks_and_only_those_who_have_one(
    tmp_path, lms, delimiter, encoding
):
    (column, index), rows = COLUMNS[lms], export(lms)
    grades = [grade("müllerjörg", "101"), grade("Mei Ng", "102", 0), grade("Mei Ng", "999")]
    filled, notes = fill(tmp_path, rows, grades, column, encoding, delimiter)
    rows = [row[:5] + row[6:7] if lms == "canvas" else row for row in rows[:-1] if row[0]]
    rows[-2][index], rows[-1][index] = "5.5", "0"
    assert filled == rows
    assert notes[0].startswith("Mei Ng (999) matches no row of the gradebook.")
    assert notes[1].replace(",", "") == "王 芳 has no submission."


@pytest.mark.parametrize("lms", COLUMNS)
def test_folders_match_by_name_or_login(tmp_path, lms):
    names = [unicodedata.normalize("NFD", "jörg_müller"), "MNG", "王 芳"]
    filled, notes = fill(tmp_path, export(lms), [*map(grade, names)], COLUMNS[lms][0])
    assert [row[COLUMNS[lms][1]] for row in filled[-3:]] == ["5.5"] * 3
    assert [note.replace(",", "") for note in notes] == ["王 芳 changes from 2.00 to 5.5."]


def test_nothing_doubtful_is_filled_in(tmp_path):
    rows = [*export("moodle"), ["Participant 104", "Jörg Müller", *[""] * 6]]
    grades = [grade("Jörg Müller"), grade("mng"), grade("Mei Ng")]
    filled, notes = fill(tmp_path, rows, grades)
    assert filled == rows[:1]
    assert "Jörg Müller matches 2 rows of the gradebook." in str(notes)
    assert "Mei Ng was left as it was: 2 submissions match (mng, Mei Ng)." in str(notes)
    assert "--match 'Jörg Müller=104'" in notes[0] and "--drop mng" in notes[1]


def test_a_worksheet_in_another_language_keeps_its_decimal_comma(tmp_path):
    rows = [["ID", "Name", "Bewertung", "Bestwertung"], ["Teilnehmer/in7", "Mei Ng", "", "100,00"]]
    with pytest.raises(NanocoreError, match=r"--column.*'Bewertung'"):
        fill(tmp_path, rows, [])
    filled, notes = fill(tmp_path, rows, [grade("Mei Ng", "7")], "Bewertung")
    assert filled == rows[:1] and notes[0].endswith(command(tmp_path, "--scale"))
    filled, _ = fill(tmp_path, rows, [grade("Mei Ng", "7")], "Bewertung", delimiter=";", scale=True)
    assert filled[1][2] == "91,67"


@pytest.mark.parametrize("lms", COLUMNS)
def test_an_export_that_went_through_a_spreadsheet_still_fits(tmp_path, lms):
    rows = [["102.0" if cell == "102" else cell for cell in row[::-1]] for row in export(lms)]
    lines = ["sep=;", "Spring term;;;", "", *map(";".join, rows), ";;;"]
    (tmp_path / "in.csv").write_text("\r\n".join(lines), encoding="utf-8")
    assert len(upload(tmp_path, [grade("Mei Ng", "102")], COLUMNS[lms][0])) == 2
    last = (tmp_path / "out.csv").read_text(encoding="utf-8").splitlines()[-1].split(";")
    assert last[0 if lms == "canvas" else 3] == "5.5" and "Mei" in str(last)
    assert "102.0" not in last


def test_what_cannot_be_filled_in_is_refused_with_the_cause(tmp_path):
    with pytest.raises(NanocoreError, match=r"'Quiz \(70\)', 'Workbook \(71\)'"):
        fill(tmp_path, export("canvas"), [])
    with pytest.raises(NanocoreError, match="UTF-8"):
        fill(tmp_path, export("moodle"), [], encoding="utf-16")
    with pytest.raises(NanocoreError, match="neither"):
        fill(tmp_path, [["name", "grade"], ["Mei", ""]], [])


def cells(filled, index):
    return [row[index] for row in filled[-3:]]


EVERYBODY = [grade("Jörg Müller", "101"), grade("Mei Ng", "102"), grade("王 芳", "103")]


@pytest.mark.parametrize("lms", COLUMNS)
@pytest.mark.parametrize("name", ["cs", "anon", "Participant 1"])
def test_an_id_under_a_name_with_nothing_in_common_waits_for_a_match(tmp_path, lms, name):
    (column, index), rows = COLUMNS[lms], export(lms)
    filled, notes = fill(tmp_path, rows, [grade(name, "102")], column)
    assert "5.5" not in str(filled) and "but another name" in notes[0]
    filled, _ = fill(
        tmp_path, rows, [grade(name, "102")], column, told={Student(name, "102"): ["101", "mng"]}
    )
    assert cells(filled, index)[1:] == ["5.5", "5.5"]


@pytest.mark.parametrize("held", ["EX", "ex", "N/A", "complete", "A-"])
def test_a_canvas_cell_that_is_not_points_is_kept_and_named(tmp_path, held):
    rows = export("canvas")
    rows[-3][6], rows[-2][6] = held, "5.50"
    filled, notes = fill(tmp_path, rows, EVERYBODY, "71")
    assert cells(filled, 5) == ["6.00", "5.50", "5.5"]
    assert notes[1] == "王, 芳 changes from 2.00 to 5.5." and held in notes[0] and len(notes) == 2


def test_a_canvas_export_with_names_in_two_columns_and_a_thousand_points(tmp_path):
    rows = [["LastName", "FirstName", "ID", "Section", "Work (7)"]]
    rows += [["    Points Possible", "", "", "", "1.000,00"], ["Ng", "Mei", "102", "A", ""]]
    filled, notes = fill(tmp_path, rows, [grade("ngmei", "102", lms="canvas")], worth=1000)
    assert (filled[-1][-1], notes) == ("5,5", [])


@pytest.mark.parametrize(
    "header",
    [
        ["Identifier", "Full name", "Status", "Group", "Marker", "Grade", "Maximum Grade"],
        ["ID", "Name", "Stand", "Gruppe", "Bewerter", "Bewertung", "Bestwertung"],
    ],
)
def test_a_moodle_team_is_matched_by_its_name_and_never_by_its_id(tmp_path, header):
    groups = ["R&amp;D_1", "R&amp;D_1", "Blue", "Default group", "A/B", "AB"]
    rows = [[f"Participant {n}", f"P{n}", "", g, "", "", "6"] for n, g in enumerate(groups, 1)]
    default = Grade(Student("Default group", lms="moodle"), grade("", total=1).marks)
    grades = [grade("Ramp;D 1", "3"), default, grade("AB", "5")]
    filled, notes = fill(tmp_path, [header, *rows], grades, header[5])
    assert {row[1]: row[5] for row in filled[1:]} == {"P1": "5.5", "P2": "5.5", "P4": "1"}
    assert "several groups" in notes[0]


def test_a_moodle_team_that_has_gone_is_not_offered_the_row_with_its_id(tmp_path):
    rows = [["Identifier", "Full name", "Group", "Grade"], ["Participant 3", "Bo Lind", "Blue", ""]]
    _, notes = fill(tmp_path, rows, [grade("Red", "3")])
    assert "matches no group" in notes[0] and "(3)=ID" in notes[0]


def test_points_possible_under_another_name_still_give_the_scale(tmp_path):
    rows = [["Student", "ID", "Work (7)"], ["Mögliche Punkte", "", "5"], ["Ng, Mei", "102", ""]]
    filled, notes = fill(tmp_path, rows, [grade("Mei Ng", "102")])
    assert filled == rows[:2] and "the column is out of 5" in notes[0]


def test_blind_marking(tmp_path):
    rows = [["Identifier", "Status", "Grade", "Maximum grade"], ["Participant 7", "", "", "6"]]
    assert fill(tmp_path, rows, [grade("Participant", "7")])[0][1][2] == "5.5"


def test_what_moodle_would_skip_is_left_and_named(tmp_path):
    rows = export("moodle")
    rows[1][6] = "No"
    filled, notes = fill(tmp_path, rows, EVERYBODY[:1])
    assert filled == rows[:1] and "locked" in notes[0]
    rows = export("moodle")
    rows[0][5], rows[1][5] = "Scale", "Poor\nGood"
    filled, notes = fill(tmp_path, rows, EVERYBODY)
    assert filled == rows[:1] and "scale" in notes[0]


def test_moodle_s_status_and_long_cells_are_read(tmp_path):
    rows = export("moodle")
    rows[1][3], rows[2][3] = "Submitted for grading - 2 days 3 hours late", "Draft (not submitted)"
    rows[3][7] = "word " * 40_000
    filled, notes = fill(tmp_path, rows, EVERYBODY[:2])
    assert len(filled) == 3 and "Mei Ng has a mark for a draft" in notes[0]
    assert [person.late for person in Gradebook(tmp_path / "in.csv").people] == [True, False, False]


def test_our_comment_is_renewed_and_the_instructor_s_is_kept(tmp_path):
    rows = export("moodle")
    rows[0][7], rows[1][7] = "Feedback comments", "<p>See me.</p>"
    rows, _ = fill(tmp_path, rows, [grade("Jörg Müller", "101", comment="a[0] <b>")])
    assert rows[1][7] == "<p>See me.</p> [Marks: 01: 5.5 of 6. a[0&#93; &lt;b&gt;]"
    rows, _ = fill(tmp_path, rows, [grade("Jörg Müller", "101", comment="Better.")])
    assert rows[1][7] == "<p>See me.</p> [Marks: 01: 5.5 of 6. Better.]"
