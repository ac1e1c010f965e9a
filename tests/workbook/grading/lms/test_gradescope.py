"""`setup.sh` installs packages, so here a stand-in for its environment points at this Python."""

import json
import shlex
import subprocess
import sys
import zipfile

import pytest

from nanocore.workbook.grading.lms.gradescope import build
from nanocore.workbook.grading.marking.assignment import Assignment
from tests.workbook.course.toy import NO_UPPER_LIMIT, RIGHT
from tests.workbook.grading.classroom import ONE, TWO, write

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs bash")


@pytest.fixture
def archive(room):
    (room.book.root / ONE).write_text(RIGHT, encoding="utf-8")
    build(Assignment.load(room.book, hidden=room.hide()), 246813579, room.root / "a.zip")
    with zipfile.ZipFile(room.root / "a.zip") as archive:
        yield archive


def autograde(archive, root, files, python=sys.executable):
    archive.extractall(root / "source")
    write(root / "submission", files)
    write(root, {"venv/bin/python": f'#!/bin/sh\nexec {shlex.quote(python)} "$@"'})
    (root / "venv/bin/python").chmod(0o755)
    environment = {"AUTOGRADER_ROOT": str(root), "PATH": "/usr/bin:/bin"}
    subprocess.run(["bash", "source/run_autograder"], cwd=root, env=environment)
    return json.loads((root / "results" / "results.json").read_bytes())


def test_the_zip_has_its_scripts_at_the_root_and_no_solution(archive):
    for script in ("setup.sh", "run_autograder"):
        assert archive.getinfo(script).external_attr >> 16 & 0o111
    assert not any(RIGHT.encode() in archive.read(name) for name in archive.namelist())


@posix
def test_a_submission_gets_its_marks_and_learns_no_secret(archive, tmp_path):
    results = autograde(archive, tmp_path, {ONE: NO_UPPER_LIMIT, TWO: RIGHT})
    assert results["score"] == 4
    marks = [(test["score"], test["max_score"], test["status"]) for test in results["tests"]]
    assert marks == [(1, 7, "failed"), (3, 3, "passed")]
    assert "Hidden checks: 0/4" in results["tests"][0]["output"]
    assert "zebra" not in str(results) and "246813579" not in str(results)


@posix
def test_an_empty_submission_is_told_why(archive, tmp_path):
    results = autograde(archive, tmp_path, {})
    assert results["score"] == 0
    assert "It holds nothing" in results["output"]


@posix
def test_results_are_written_even_if_the_grader_dies(archive, tmp_path):
    assert "not a mark" in autograde(archive, tmp_path, {}, python="false")["output"]
