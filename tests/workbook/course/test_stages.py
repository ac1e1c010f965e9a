"""Exercises that are answered in one growing file."""

import shutil
import zipfile
from pathlib import Path

import pytest

from nanocore.errors import NanocoreError
from nanocore.workbook.course.authoring.handout import Handout, write_copy
from nanocore.workbook.course.authoring.verify import verify
from nanocore.workbook.course.learning import learner
from nanocore.workbook.course.learning.check_report import Report
from nanocore.workbook.course.learning.progress import check_all, check_one, check_stages, current
from nanocore.workbook.course.learning.submission import submit
from nanocore.workbook.course.workbook import Workbook
from tests.workbook.course.toy import HEADER, RIGHT, write_workbook

SIGN = "def sign(number):\n    return (number > 0) - (number < 0)\n"
HALF_A_SIGN = "def sign(number):\n    return 1\n"
SIGN_CHECKS = """
@points(1)
def test_above(answer):
    'A number above 0 gives 1.'
    expect(answer.sign(5), 1, "the sign")

@points(1)
def test_below(answer):
    'A number below 0 gives -1.'
    drawing("-5 ---- 0\\n ^")
    expect(answer.sign(-5), -1, "the sign", why="It lies left of 0.")
"""
WRONG_SIGN = "[[wrong]]\nwhy = 'Adds'\nfails = 'test_below'\nedits = [[') - (', ') + (']]\n"


def write(path, text):
    Path(path).write_text(text, encoding="utf-8")


@pytest.fixture
def book(tmp_path, monkeypatch):
    """Lesson 01 has exercise 01 and stage 31, and lesson 02 has exercise 02 and stage 32."""
    write_workbook(tmp_path / "book", "01_one", "02_two", "31_clamp", "32_sign")
    monkeypatch.chdir(tmp_path / "book")
    for id in ("02_two", "32_sign"):
        about = Path("exercises", id, "exercise.toml")
        write(about, about.read_text("utf-8").replace('"01"', '"02"'))
    for id in ("31_clamp", "32_sign"):
        about = Path("exercises", id, "exercise.toml")
        write(about, about.read_text("utf-8") + 'answer = "mine.py"\n')
        Path("exercises", id, f"{id[3:]}.py").replace("exercises/mine.py")
        Path("exercises", id, ".scaffold.py").replace("exercises/.mine.scaffold.py")
        Path("solutions", id, f"{id[3:]}.py").replace(f"solutions/{id}/mine.py")
    write("exercises/32_sign/checks.py", HEADER + SIGN_CHECKS)
    write("solutions/32_sign/mine.py", RIGHT + SIGN)
    write("solutions/32_sign/alternative.py", SIGN + RIGHT)
    write("solutions/32_sign/wrong.toml", WRONG_SIGN * 3)
    Path("solutions/31_clamp/alternative.py").unlink()
    return Workbook.find()


def standing(book):
    return [f"{result.id[:2]} {result.status}" for result in check_all(book)]


def test_a_stage_is_offered_after_its_lesson_and_not_failed_before(book):
    write("exercises/01_one/one.py", RIGHT)
    assert current(check_all(book)).id == "31_clamp"
    write("exercises/mine.py", RIGHT + HALF_A_SIGN)
    assert standing(book) == ["01 passed", "31 passed", "02 todo", "32 todo"]
    write("exercises/02_two/two.py", RIGHT)
    assert standing(book)[-1] == "32 failed"
    write("exercises/mine.py", RIGHT)
    assert standing(book)[-1] == "32 todo"
    assert [result.status for result in check_stages(book, book.exercise("31"))] == [
        "passed",
        "failed",
    ]


def test_a_failure_shows_its_reason_and_its_drawing(book):
    write("exercises/mine.py", HALF_A_SIGN)
    lines = Report(book).exercise(check_one(book, book.exercise("32")))
    text = "\n".join("".join(part for _, part in line) for line in lines)
    assert "It lies left of 0.\n\n  -5 ---- 0\n   ^\n" in text
    assert "exercises/mine.py:1" in text


def test_a_stage_that_passes_names_the_next(book):
    write("exercises/mine.py", RIGHT + SIGN)
    first, last = (
        str([*Report(book).exercise(r)]) for r in check_stages(book, book.exercise("31"))
    )
    assert "Exercise 32: " in first and "after lesson 02" in first
    assert "Next stage" not in last


def test_verify_holds_each_stage_to_its_neighbours(book):
    first, second = book.stages(book.exercise("31"))
    assert verify(book, first) == verify(book, second) == []
    write("solutions/31_clamp/mine.py", RIGHT + HALF_A_SIGN)
    write("solutions/32_sign/mine.py", SIGN)
    free_points, forgotten = verify(book, second)
    assert "The solution to 31 must score nothing" in free_points
    assert "On exercise 31, the solution does not get full marks" in forgotten


def test_taking_a_solution_or_starting_a_stage_again_loses_no_work(book):
    stage = book.exercise("32")
    write(stage.file, "mine")
    assert learner.take_solution(book, stage).read_text("utf-8") == "mine"
    assert learner.reset(book, stage).read_text("utf-8") == RIGHT + SIGN
    shutil.rmtree("solutions")
    with pytest.raises(NanocoreError, match="reset 31"):
        learner.reset(book, stage)
    assert stage.file.read_text("utf-8") == RIGHT


def test_the_file_is_handed_out_clean_and_handed_in_once(book, tmp_path):
    write("exercises/mine.py", RIGHT)
    write("notes.txt", "more")
    submit(book, Path("in.zip"), also=[book.root / "notes.txt"])
    with zipfile.ZipFile("in.zip") as archive:
        assert archive.namelist().count("exercises/mine.py") == 1
        assert archive.read("notes.txt") == b"more"
    write_copy(tmp_path / "copy", book.root)
    assert {result.status for result in check_all(Workbook.find(tmp_path / "copy"))} == {"todo"}


def test_a_stage_is_released_with_those_before_it_and_its_file_not_before(book):
    def released(only):
        return {name.split("/")[1] for name in Handout.of(book, only).files if "exercises/" in name}

    assert released("01") == {"01_one"}
    assert released("32") == {"31_clamp", "32_sign", "mine.py", ".mine.scaffold.py"}
