"""A learner's path and a small grading, with the commands of Windows Python.

`make windows` runs these. The file's name keeps them out of `make test`.
"""

import csv
import shutil
import subprocess
import zipfile

import pytest

from nanocore.workbook.course.authoring.handout import write_copy
from nanocore.workbook.course.workbook import Workbook
from tests.windows.wine import ENVIRONMENT, ROOT, install, windows

BOOK = Workbook.find(ROOT)
FIRST = BOOK.exercise("01")


@pytest.fixture(scope="module", autouse=True)
def installed(tmp_path_factory):
    install(write_copy(tmp_path_factory.mktemp("handout"), ROOT, wheel=True))
    yield
    subprocess.run(["wineserver", "--kill"], env=ENVIRONMENT)  # Only that of our own prefix.


@pytest.fixture
def mine(tmp_path):
    windows("nanocore", "init", "Zoë's CS101 [Fall]", folder=tmp_path)
    return tmp_path / "Zoë's CS101 [Fall]"


def notepad(path, source):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"\xef\xbb\xbf" + source.replace(b"\n", b"\r\n"))


def test_from_the_first_check_to_the_upload(mine):
    def nanocore(*arguments, status=0):
        return windows("nanocore", *arguments, folder=mine, status=status)

    right = BOOK.solution(FIRST).read_bytes()
    assert "not written yet" in nanocore("check", "01", status=1)
    assert FIRST.hints[0].split()[0] in nanocore("hint", "01")
    notepad(mine / FIRST.relative_file, right)
    nanocore("check", "01")
    nanocore("update")
    nanocore("submit")

    (mine / "class").mkdir()
    (mine / "submission.zip").rename(mine / "class" / "müllerzoë_101_9001_submission.zip")
    notepad(mine / "class" / f"王芳_102_9002_{FIRST.file.name}", b"while True: pass\n")
    notepad(mine / "export.csv", "Student;ID;W (7)\nMüller, Zoë;101;\n王, 芳;102;\n".encode())
    notepad(mine / "points.toml", b"total = 10\n")
    said = nanocore("grade", "class", "--only", "01", "--points", "points.toml")
    assert "a submission can read and change your files" in said
    assert "endless loop" in (mine / "grades/feedback/王芳-102.html").read_text(encoding="utf-8")
    notepad(mine / "adjust.csv", "student,exercise,points,comment\n王芳,1,2.5,Très\n".encode())
    said = nanocore("grade", "--adjust", "adjust.csv", "--gradebook", "export.csv")
    assert "王芳 (102): 01 from 0 to 2.5" in said and "needed: 0." in said
    with (mine / "grades/upload.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [row[2] for row in csv.reader(file, delimiter=";")] == ["W (7)", "10", "2.5"]
    assert zipfile.is_zipfile(mine / "grades/feedback.zip")


def test_the_runtime_remembers_a_turn_and_the_lab_draws_one(mine):
    ask = "Do not use any tools. Reply with TURN_OK only."
    recall = "What marker did the previous message ask you to return? Reply with the marker only."
    for message in (ask, recall):
        said = windows("nanocore", "agent", "--workspace", "w", "-m", message, folder=mine)
        assert said.split()[-1] == "TURN_OK"
    assert "RESTORE" in windows("nanocore", "trace", "crash_after_tools", folder=mine)


def test_an_incident_is_written_and_checked(mine):
    windows("nanocore", "incident", "case", "--seed", "1", folder=mine)
    said = windows("nanocore", "incident", "case", "--check", folder=mine, status=1)
    assert "0 of 10 points" in said


def test_every_solution_passes(mine):
    shutil.copytree(ROOT / "solutions", mine / "solutions")
    windows("nanocore", "check", "--from", "solutions", "--strict", folder=mine)
