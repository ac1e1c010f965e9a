import datetime
import io

import openpyxl
import pytest

from nanocore.errors import NanocoreError
from nanocore.workbook.grading.marking.adjustments import read_adjustments
from tests.workbook.course.toy import NO_UPPER_LIMIT, RIGHT
from tests.workbook.grading.classroom import ONE, points, write

HEADER = "student,exercise,points,comment\n"
NOT_MARKS = ["-1", "+1", "150%", "02-Oct", "nan"]
CLASS = {"ngmei_102_9_one.py": NO_UPPER_LIMIT, f"ada/{ONE}": RIGHT}
EXPORT = 'Student,ID,SIS Login ID,W (7)\n"Ng, Mei",102,mng,\nAda,101,a1,\n"Lind, Bo",103,bl,\n'


def read(room, text):
    rows = read_adjustments(room.sheet("adjust.csv", text), room.assignment())
    return [
        (r.student, r.exercise, round(3 * r.points / (r.out_of or 3), 2), r.comment) for r in rows
    ]


@pytest.mark.parametrize(
    "text",
    [
        f'{HEADER}Zoë,01,2.5,"Good, mostly"',
        "\ufeffsep=;\r\nWeek 1;;;\r\n\r\nStudent;Exercise;Points;Comment\r\n"
        "Zoë;1;2,5;Good, mostly\r\n;;;",
        "Comments \tPOINTS\tmarker\texercise\tstudent\nGood, mostly\t5 / 6\tme\t1.0\t Zoë\n",
        'student,exercise,points,Out of,comment\nZoë,01,25,30,"Good, mostly"',
        f'{HEADER}{HEADER}Zoë,one,"83,3 %","Good, mostly",,\n',
    ],
)
def test_a_sheet_is_read_as_people_save_it(room, text):
    assert read(room, text) == [("Zoë", "01_one", 2.5, "Good, mostly")]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        *((f"{HEADER}ada,01,{x},", "line 2.*not the mark to give") for x in NOT_MARKS),
        (f"{HEADER}ada,01,2,5", "write 2.5"),
        (f"{HEADER}ada,01,2,Good, mostly", "too many cells"),
        (f'{HEADER}ada,01,2,"Good\nbo,01,1,', "line 2: a quote"),
        (f"{HEADER}ada,09,2,", "no exercise '09'"),
        (f"{HEADER}ada,,2,", "names no exercise"),
        (f"{HEADER},01,2,", "names no student"),
        ("student,exercise,points,note\nada,01,2,Good", "names each once"),
        (f"{HEADER}Zoë,01,2,".encode("cp1252"), "CSV UTF-8"),
        (HEADER.encode("utf-16-le"), "CSV UTF-8"),
    ],
)
def test_what_could_be_misread_is_refused_with_its_line(room, text, words):
    with pytest.raises(NanocoreError, match=words):
        read(room, text)


@pytest.mark.parametrize("name", ["ngmei", "102", "ngmei (102)", "Mei Ng", '"Ng, Mei"', "mng"])
def test_a_mark_by_hand_survives_a_regrade_and_reaches_feedback_and_upload(room, name):
    adjust = room.sheet("adjust.csv", f"{HEADER}{name},01,2.5,Close <enough>\n{name},,,See me")
    room.grade(CLASS, adjust=adjust, gradebook=room.sheet("export.csv", EXPORT))
    grades = room.grade({"ngmei_102_10_two.py": "# Another exercise."}, seed=8)
    assert (points(grades["ngmei"]), grades["ngmei"].marks[0].replaced) == ([2.5, 0], 1)
    assert room.uploaded() == {"102": "2.5", "101": "3"}
    assert "Close &lt;enough&gt;" in room.feedback("ngmei-102")
    assert "See me" in room.feedback("ngmei-102")


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("ada,01,30,", "line 2: 30 is not a mark from 0 to 3"),
        ("adda,01,1,", "line 2: 'adda' matches nobody"),
        ("Mei Ng,01,1,", r"could mean Ng, Mei \(104\) or ngmei \(102\)"),
        ("ada,01,1,\nADA,one,2,", "line 3: Line 2 is for ADA"),
    ],
)
def test_a_row_that_is_not_one_student_s_stops_the_run_and_changes_nothing(room, rows, words):
    room.grade(CLASS, gradebook=room.sheet("export.csv", f'{EXPORT}"Ng, Mei",104,mng2,\n'))
    with pytest.raises(NanocoreError, match=words):
        room.grade({f"cy/{ONE}": RIGHT}, adjust=room.sheet("adjust.csv", HEADER + rows))
    room.source = None
    assert list(room.grade()) == ["ada", "ngmei"] and room.changes() == {}


def test_a_row_for_everybody_yields_to_a_student_s_own(room):
    adjust = room.sheet("adjust.csv", f"{HEADER}ada,02,1,\n*,02,3,Unclear\nngmei,01,,Look again")
    assert [points(each) for each in room.grade(CLASS, adjust=adjust).values()] == [[3, 1], [1, 3]]


@pytest.mark.parametrize(("row", "uploaded"), [("bl,02,2,On paper", "2"), ("bl,,,Call me", None)])
def test_somebody_who_handed_nothing_in_can_be_marked(room, row, uploaded):
    export = room.sheet("export.csv", EXPORT)
    room.grade(CLASS, adjust=room.sheet("adjust.csv", HEADER + row), gradebook=export)
    assert room.uploaded().get("103") == uploaded
    with pytest.raises(NanocoreError, match="No submission is known to be"):
        room.grade({f"bosse/{ONE}": RIGHT})


def test_a_member_of_a_team_can_be_marked_apart(room):
    sheet = "Identifier,Full name,Group,Grade\n"
    sheet += "".join(f"Participant {n},{name},Red,\n" for n, name in enumerate("ABC", 1))
    files = {"Red_9_assignsubmission_file/one.py": RIGHT}
    room.grade(files, gradebook=room.sheet("sheet.csv", sheet))
    room.grade(adjust=room.sheet("adjust.csv", f"{HEADER}A,01,1,\nB,01,2,\nRed,02,0.5,"))
    assert [row["Grade"] for row in room.table("upload.csv")] == ["1.5", "2.5", "3.5"]
    assert room.changes()["A"][-1] == "total from 3 to 1.5"


def test_a_written_answer_waits_for_its_mark(room):
    write(room.book.root, {"written/essay.md": "# Why?\n"})
    files = {"ada/written/essay.md": "# Why?\nBecause.", "ngmei_102_8_essay-1.md": "# Why?\r\n"}
    files |= {"Lind, Bo/Essay.PDF": b"%PDF"}
    export = room.sheet("export.csv", EXPORT)
    grades = room.grade(CLASS | files, written={"essay": 4}, gradebook=export)
    assert [points(each) for each in grades.values()] == [[3, 0, None], [0, 0, None], [1, 0, 0]]
    assert room.uploaded() == {"102": "1"}
    assert "Because." in (room.out / "index.html").read_text(encoding="utf-8")
    assert (room.out / "written/essay/lind-bo.pdf").read_bytes() == b"%PDF"
    room.grade(adjust=room.sheet("adjust.csv", f"{HEADER}ada,Essay,3.5,Short"))
    assert room.uploaded() == {"102": "1", "101": "6.5"}


def test_a_draft_and_the_answer_to_the_corrected_question_are_both_shown(room):
    write(room.book.root, {"written/essay.md": "# Why so?\n"})
    files = {"ada/written/essay.md": "# Why?\nMy draft.", "bo/written/essay.md": "# Why so?\n"}
    files |= {f"{who}/written/essay.corrected.md": f"Final, by {who}." for who in ("ada", "bo")}
    files |= {"bo/written/essay.corrected.2.md": "# Why so?\n"}
    grades = room.grade(files, written={"essay": 4})
    assert [grade.marks[2].status for grade in grades.values()] == ["to mark"] * 2
    page = (room.out / "index.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("My draft.", "Final, by ada.", "Final, by bo."))


def xlsx(points, form="General", tabs=1, merge=None):
    book = openpyxl.Workbook()
    book.active.append(["Notes to self"])
    for tab in (book.create_sheet() for _ in range(tabs)):
        for row in [["Week 1"], [], ["Student", "Exercise", "Points"], [7, 1, points], [8, 1]]:
            tab.append(row)
        tab["A4"].number_format, tab["C4"].number_format = "000", form
        if merge:
            tab.merge_cells(merge)
    book.save(content := io.BytesIO())
    return content.getvalue()


@pytest.mark.parametrize(
    ("points", "form"), [(1.5, "General"), (0.5, "0%"), (50, '0"%"'), (0.5, "# ?/?"), ("1/2", "@")]
)
def test_an_xlsx_file_is_read_as_it_is_shown(room, points, form):
    rows = read_adjustments(
        room.sheet("adjust.xlsx", xlsx(points, form, merge="C4:C5")), room.assignment()
    )
    assert [(r.student, r.points / (r.out_of or 3)) for r in rows] == [("007", 0.5), ("8", 0.5)]


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: xlsx(datetime.date(2026, 8, 10), "d-mmm"), "line 4: '2026-08-10.*not the mark"),
        (lambda: xlsx("=1+1"), "formula in C4 has no result"),
        (lambda: xlsx(1, tabs=2), "Keep it in one tab"),
        (lambda: xlsx(1)[:500], "cannot be read as .xlsx"),
    ],
)
def test_what_could_be_misread_in_an_xlsx_file_is_refused(room, make, words):
    with pytest.raises(NanocoreError, match=words):
        read(room, make())


def test_an_answer_that_was_never_looked_for_is_no_zero(room):
    room.grade(CLASS | {"ada/essay.md": "Because."})
    source, room.source = room.source, None
    assert points(room.grade(written={"essay": 4})["ngmei"]) == [1, 0, None]
    room.source = source
    assert [each.marks[2].status for each in room.grade().values()] == ["to mark", "missing"]
