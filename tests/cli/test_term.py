"""A term, played through the commands. Every expected mark is worked out in a comment.

An exercise has a check of 1 point for values inside the range, and one of 2 for those outside.
"""

import contextlib
import csv
import shlex
import shutil
import zipfile
from pathlib import Path

from typer.testing import CliRunner

from nanocore.cli.main import app
from nanocore.workbook.course.authoring import handout
from tests.workbook.course.toy import NO_UPPER_LIMIT, RIGHT, write_workbook
from tests.workbook.grading.classroom import HIDDEN, ONE, TWO, write

THREE = "exercises/03_three/three.py"
CANVAS = """\
Student,ID,SIS Login ID,Section,Quiz (70),Week 1 (71)
    Points Possible,,,,5.00,20.00
"Lind, Bo",101,bl,A,4.00,{}
"Müller, Jörg",102,jm,A,3.00,{}
"Ng, Mei",103,mn,A,5.00,{}
"Okoro, Di",104,do,B,2.00,EX
"""
MOODLE = """\
Identifier,Full name,Status,Group,Grade,Maximum grade,Grade can be changed,Feedback comments
Participant 1,Bo Lind,Submitted for grading,Red,,10.00,Yes,
Participant 2,Jörg Müller,Submitted for grading - 2 days 3 hours late,Blue,,10.00,Yes,
Participant 3,Mei Ng,Submitted for grading,Red,,10.00,Yes,
Participant 4,Di Okoro,Submitted for grading - 2 days 3 hours late,Blue,,10.00,Yes,
"""


def nanocore(line, folder="."):
    with contextlib.chdir(folder):
        done = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def hand_in(student, files, name):
    write(Path("..", student), files)
    nanocore("submit", f"../{student}")
    write(Path(), {name: Path("..", student, "submission.zip").read_bytes()})


def column(path, title):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return [row[title] for row in csv.DictReader(file) if row.get("ID") != ""][-4:]


def test_a_term(tmp_path, monkeypatch):
    monkeypatch.chdir(write_workbook(tmp_path / "course", "01_one", "02_two", "03_three").root)
    monkeypatch.setattr(handout, "original", Path.cwd)  # This is the instructor's checkout.
    here = Path()

    # The first release. 01 is worth 3 + 4 hidden, and 02 is worth 3. Out of 20, a point is two.
    nanocore("init ../week1 --only 01-02 --no-wheel")
    for student in ("bo", "jorg", "mei", "di"):
        shutil.copytree("../week1", f"../{student}")
    assert not Path("../bo", THREE).exists()
    hand_in("bo", {ONE: RIGHT, TWO: RIGHT}, "canvas/lindbo_101_9001_submission.zip")
    hand_in("jorg", {ONE: NO_UPPER_LIMIT, TWO: RIGHT}, "canvas/müllerjörg_102_9002_submission.zip")
    hand_in("mei", {TWO: NO_UPPER_LIMIT}, "canvas/ngmei_103_9003_submission.zip")
    hand_in("di", {ONE: RIGHT}, "canvas/okorodi_104_9004_submission.zip")
    mistaken = HIDDEN.replace("), 1,", "), 987654,")  # It rewards having no upper limit.
    write(here, {"hidden/01.py": mistaken, "points.toml": "total = 20"})
    write(here, {"export.csv": CANVAS.format("", "", "")})
    options = "--only 01-02 --points points.toml --hidden hidden --column 'Week 1'"
    said = nanocore(f"grade canvas --out one {options} --gradebook export.csv")
    # Bo has 3 + 0 + 3, Jörg 1 + 4 + 3, and Mei 0 + 0 + 1.
    assert column("one/upload.csv", "Week 1 (71)") == ["12", "16", "2"]
    assert "Okoro, Di was left as it was: excused" in said

    # The check is corrected, after the first marks were uploaded.
    write(here, {"hidden/01.py": HIDDEN, "export.csv": CANVAS.format("12.00", "16.00", "2.00")})
    said = nanocore("grade --out one")
    # Bo has 3 + 4 + 3, Jörg 1 + 0 + 3, and Di 3 + 4 + 0.
    assert column("one/upload.csv", "Week 1 (71)") == ["20", "8", "2.00"]
    assert "müllerjörg (102): 01 from 10 to 2, total from 16 to 8" in said
    assert "Müller, Jörg changes from 16.00 to 8." in said and "ngmei" not in said

    # Mei has an extension, and Jörg appeals. Then the first download is graded once more.
    hand_in("mei", {ONE: RIGHT}, "late/ngmei_LATE_103_9005_submission-1.zip")
    assert "ngmei (103): 01 from 0 to 14, total from 2 to 16" in nanocore("grade late --out one")
    write(here, {"adjust.csv": "Student;Exercise;Points;Comment\r\nJörg Müller;1;6,5;Fair point"})
    nanocore("grade --out one --adjust adjust.csv")
    assert "Marks that changed" not in nanocore("grade canvas --out one --seed 99 --reveal")
    # Jörg has 6.5 by hand and twice 3. Mei has twice 3 + 4 + 1.
    assert column("one/upload.csv", "Week 1 (71)") == ["20", "12.5", "16"]
    assert "Quiz" not in Path("one/upload.csv").read_text(encoding="utf-8")
    assert column("one/grades.csv", "late") == ["", "", "late", ""]
    page = Path("one/feedback/müllerjörg-102.html").read_text(encoding="utf-8")
    assert "Fair point" in page and "The zebra rule." in page
    assert column("one/changes.csv", "to") == ["14", "16", "6.5", "12.5"]

    # The second release is done in teams, on Moodle. Red's id is that of a member of Blue.
    write(here, {"written/essay.md": "Why clamp?\n"})
    nanocore("init ../week2 --only 01-03,essay --no-wheel")
    for student in ("bo", "di"):
        nanocore("update ../week2", f"../{student}")
    assert Path("../bo", ONE).read_text(encoding="utf-8") == RIGHT
    red = {THREE: RIGHT, "written/essay.md": "Why clamp?\nTo stay in range."}
    hand_in("bo", red, "moodle/Red_2_assignsubmission_file/submission.zip")
    hand_in("di", {THREE: NO_UPPER_LIMIT}, "moodle/Blue_1_assignsubmission_file/submission.zip")
    write(here, {"sheet.csv": MOODLE})
    nanocore("grade moodle --out two --only 03 --written essay=7 --gradebook sheet.csv")
    # Blue has 1, and no essay. Red waits for its essay to be read.
    assert column("two/upload.csv", "Grade") == ["1", "1"]
    assert "To stay in range." in Path("two/index.html").read_text(encoding="utf-8")
    write(here, {"essays.csv": "student,exercise,points,comment\nRed,essay,5,Brief"})
    nanocore("grade --out two --adjust essays.csv")
    # Red has 3 + 5.
    assert column("two/upload.csv", "Grade") == ["8", "1", "8", "1"]
    comment = "[Marks: 03: 3 of 3. essay: 5 of 7. Brief]"
    assert column("two/upload.csv", "Feedback comments")[2] == comment
    assert column("two/grades.csv", "late") == ["late", ""]
    with zipfile.ZipFile("two/feedback.zip") as archive:
        assert b"Brief" in archive.read("Red_2_assignsubmission_file/feedback.html")
