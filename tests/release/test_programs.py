"""What was written against a release keeps working."""

import subprocess
import sys
from pathlib import Path

import pytest

from nanocore.workbook.course.checking.job import Job
from nanocore.workbook.course.checking.process import run_all
from nanocore.workbook.course.workbook import Workbook
from nanocore.workbook.notebooks import rerun

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("number", range(1, 14))
def test_its_lessons_run(release, number):
    (lesson,) = release.workbook.glob(f"lessons/{number:02}_*.ipynb")
    rerun(lesson)  # It raises if a cell does.


@pytest.mark.parametrize("checks", ["its own", "today's"])
def test_its_right_answers_get_full_marks(release, checks):
    old = Workbook.find(release.workbook)
    book = old if checks == "its own" else Workbook.find(ROOT)
    jobs = [
        Job(book.exercise(exercise.id), path.read_bytes(), path=path)
        for exercise in old.exercises
        for path in old.solution(exercise).parent.glob("*.py")
    ]
    assert len(jobs) == 2 * len(old.exercises)
    assert [(r.file, r.first_failed) for r in run_all(jobs) if r.status != "passed"] == []


def test_its_scaffolds_are_still_no_attempt(release):
    today = Workbook.find(ROOT)
    for exercise in Workbook.find(release.workbook).exercises:
        assert today.exercise(exercise.id).is_untouched(exercise.scaffold()), exercise.id


def test_its_incidents_play(release):
    scripts = sorted(release.workbook.glob("exercises/*/incident.py"))
    assert scripts
    for script in scripts:
        done = subprocess.run([sys.executable, script], cwd=release.workbook, capture_output=True)
        assert done.returncode == 0 and done.stdout, done.stderr.decode()
