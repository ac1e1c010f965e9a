"""What an assignment's folder keeps from one run to the next."""

import shutil
from pathlib import Path

import pytest

from nanocore.errors import NanocoreError
from nanocore.workbook.grading import grader
from nanocore.workbook.grading.options import Options
from nanocore.workbook.grading.plan import Plan
from nanocore.workbook.grading.sandbox.pools import local_workers
from tests.workbook.course.toy import NO_UPPER_LIMIT, RIGHT, write_workbook
from tests.workbook.grading.classroom import ONE, TWO, Classroom, points, write

CLASS = {f"ada/{ONE}": RIGHT, f"bo/{ONE}": NO_UPPER_LIMIT}


def totals(grades):
    return {name: grade.total for name, grade in grades.items()}


def test_the_options_are_kept_also_when_the_course_moves(tmp_path):
    room = Classroom(tmp_path / "here")
    room.grade(CLASS, hidden=room.hide(), points=room.sheet('a "b".toml', "total = 20"))
    room.root.rename(tmp_path / "there")
    room = Classroom(tmp_path / "there", write_workbook(tmp_path / "there/book", "03_later"))
    assert totals(room.grade(seed=None)) == {"ada": 14, "bo": 2}
    assert (room.changes(), room.outcome.runs) == ({}, 0)
    assert "../hidden" in (room.out / "index.html").read_text(encoding="utf-8")


def test_an_edit_to_the_options_is_obeyed_kept_and_its_changes_named(room):
    room.grade(CLASS, hidden=room.hide())
    text = '\ufeffseed = 7\r\nonly = ["01_one", "02_two"]  # No hidden checks after all.\r\n'
    write(room.out, {"assignment.toml": text})
    room.grade()
    assert room.changes() == {"ada": ["01 from 7 to 3", "total from 7 to 3"]}
    room.grade()
    assert room.changes() == {} and (room.out / "assignment.toml").read_bytes().decode() == text
    assert [[*row.values()][1:] for row in room.table("changes.csv")] == [
        ["ada", "", "01_one", "7", "3"],
        ["ada", "", "total", "7", "3"],
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("version = 2", "newer nanocore"),
        ('version = "1"', "whole number without quotes"),
        ('hiden = "x"', "`hiden`"),
        ('seed = "soon"', "`seed`"),
        ('adjust = "gone.csv"', "gone.csv for `adjust`, and it is not there"),
        ('drop = ["nobody"]', "matches nobody"),
    ],
)
def test_a_mistake_in_the_options_is_named(room, text, words):
    write(room.out, {"assignment.toml": text})
    with pytest.raises(NanocoreError, match=words):
        room.grade(CLASS)


def test_late_work_joins_the_class_and_outlasts_the_first_download(room):
    room.grade(CLASS)
    first, room.source = room.source, room.root / "late"
    grades = room.grade({f"bo/{ONE}": RIGHT, f"cy/{TWO}": RIGHT})
    assert totals(grades) == {"ada": 3, "bo": 3, "cy": 3}
    assert room.changes() == {"bo": ["01 from 1 to 3", "total from 1 to 3"]}
    shutil.rmtree(room.source)
    for source in (first, None):
        room.source = source
        assert totals(room.grade(hidden=room.hide())) == {"ada": 7, "bo": 7, "cy": 3}
    room.source = first
    assert room.grade({f"bo/{ONE}": "# New."})["bo"].status == "in doubt"  # Or is it the older?


def test_nobody_leaves_unless_dropped(room):
    room.grade(CLASS | {f"cy/{TWO}": RIGHT})
    shutil.rmtree(room.source / "ada")
    (room.source / "bo").rename(room.source / "bo_lind")
    assert totals(room.grade()) == {"ada": 3, "bo": 1, "bo_lind": 1, "cy": 3}
    assert "ada is no longer in" in room.outcome.notes[0]
    assert room.outcome.notes[1].endswith("--drop bo")
    assert list(room.grade(drop=["ada", "bo", "cy"])) == ["bo_lind"]
    assert room.changes()["ada"][-1] == "total from 3 to no mark"
    assert list(room.grade()) == ["bo_lind"]


@pytest.mark.parametrize("name", ["class", "week2"])
def test_another_assignment_needs_another_folder(room, name):
    room.grade(CLASS, only=["01"])
    shutil.rmtree(room.source)
    room.source = room.root / name
    with pytest.raises(NanocoreError, match="another assignment"):
        room.grade({f"ada/{TWO}": RIGHT}, only=["02"])


def test_a_second_run_at_the_same_time_is_refused(room):
    def meanwhile(students):
        with pytest.raises(NanocoreError, match="Another `nanocore grade`"):
            room.grade()
        return students

    plan = Plan(room.book, write(room.source, CLASS), room.out, Options())
    with local_workers(1) as workers:
        assert len(grader.run(plan, workers, meanwhile).grades) == 2


def test_a_folder_of_the_first_release_opens_whole(room):
    """It had --only 01, 10 points, the hidden checks, and a damaged zip from cy."""
    shutil.copytree(Path(__file__).parent / "data" / "first_release", room.out)
    with pytest.raises(NanocoreError, match="Give --hidden once more"):
        room.grade({f"di/{ONE}": RIGHT}, seed=None)
    grades = room.grade(seed=None, hidden=room.hide())
    assert totals(grades) == {"ada": 10, "cy": None, "di": 10, "रीमा": 1.43}
    assert (room.changes(), room.outcome.seed) == ({}, 123456789)
    assert grades["cy"].refusal == "cy.zip is damaged, or is not a zip."
    assert "--seed 123456789" in room.feedback("र-म")
    assert points(room.grade({f"रीमा/{ONE}": RIGHT}, seed=None)["रीमा"]) == [10]
    assert room.changes() == {"रीमा": ["01 from 1.43 to 10", "total from 1.43 to 10"]}


def test_the_marks_outlive_a_lost_store(room):
    room.grade(CLASS)
    (room.out / "runs.sqlite").unlink()
    room.source = None
    assert (totals(room.grade()), room.changes()) == ({"ada": 3, "bo": 1}, {})
