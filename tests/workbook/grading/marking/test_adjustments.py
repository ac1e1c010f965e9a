import pytest

from nanocore.errors import NanocoreError
from nanocore.workbook.grading.marking.adjustments import read_adjustments
from nanocore.workbook.grading.marking.assignment import Assignment
from tests.workbook.course.toy import NO_UPPER_LIMIT, RIGHT
from tests.workbook.grading.classroom import ONE, points, write

HEADER = "student,exercise,points,comment\n"
NOT_MARKS = ["30", "-1", "+1", "150%", "02-Oct", "nan"]
CLASS = {"ngmei_102_9_one.py": NO_UPPER_LIMIT, f"ada/{ONE}": RIGHT}
EXPORT = 'Student,ID,SIS Login ID,W (7)\n"Ng, Mei",102,mng,\nAda,101,a1,\n"Lind, Bo",103,bl,\n'


def read(room, text):
    rows = read_adjustments(room.sheet("adjust.csv", text), Assignment.load(room.book))
    return [(row.student, row.exercise, row.points, row.comment) for row in rows]


@pytest.mark.parametrize(
    "text",
    [
        f'{HEADER}Zoë,01,2.5,"Good, mostly"',
        "\ufeffsep=;\r\nWeek 1;;;\r\n\r\nStudent;Exercise;Points;Comment\r\n"
        "Zoë;1;2,5;Good, mostly\r\n;;;",
        "Comments \tPOINTS\tmarker\texercise\tstudent\nGood, mostly\t5 / 6\tme\t1.0\t Zoë\n",
        f'{HEADER}{HEADER}Zoë,one,"83,3 %","Good, mostly",,\n',
    ],
)
def test_a_sheet_is_read_as_people_save_it(room, text):
    assert read(room, text) == [("Zoë", "01_one", 2.5, "Good, mostly")]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        *((f"{HEADER}ada,01,{x},", "line 2.*from 0 to 3") for x in NOT_MARKS),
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
    grades = room.grade({"ngmei_102_9_one.py": RIGHT}, seed=8)
    assert (points(grades["ngmei"]), grades["ngmei"].marks[0].replaced) == ([2.5, 0], 3)
    assert [row["W (7)"] for row in room.table("upload.csv")] == ["2.5", "3", ""]
    assert "Close &lt;enough&gt;" in room.feedback("ngmei-102")
    assert "See me" in room.feedback("ngmei-102")


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("adda,01,1,", "line 2: 'adda' matches nobody"),
        ("Mei Ng,01,1,", r"could mean Ng, Mei \(104\) or ngmei \(102\)"),
        ("ada,01,1,\nADA,one,2,", "lines 2 and 3"),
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


@pytest.mark.parametrize(("row", "uploaded"), [("bl,02,2,On paper", "2"), ("bl,,,Call me", "")])
def test_somebody_who_handed_nothing_in_can_be_marked(room, row, uploaded):
    export = room.sheet("export.csv", EXPORT)
    room.grade(CLASS, adjust=room.sheet("adjust.csv", HEADER + row), gradebook=export)
    assert room.table("upload.csv")[2]["W (7)"] == uploaded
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
    assert [row["W (7)"] for row in room.table("upload.csv")] == ["1", "", ""]
    assert "Because." in (room.out / "index.html").read_text(encoding="utf-8")
    assert (room.out / "written/essay/lind-bo.pdf").read_bytes() == b"%PDF"
    room.grade(adjust=room.sheet("adjust.csv", f"{HEADER}ada,Essay,3.5,Short"))
    assert [row["W (7)"] for row in room.table("upload.csv")] == ["1", "6.5", ""]


def test_an_answer_that_was_never_looked_for_is_no_zero(room):
    room.grade(CLASS | {"ada/essay.md": "Because."})
    source, room.source = room.source, None
    assert points(room.grade(written={"essay": 4})["ngmei"]) == [1, 0, None]
    room.source = source
    assert [each.marks[2].status for each in room.grade().values()] == ["to mark", "missing"]
