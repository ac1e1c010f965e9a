"""`setup.sh` installs packages, so here a stand-in for its environment points at this Python."""

import json
import shlex
import subprocess
import sys
import zipfile

import pytest

from nanocore.workbook.grading.lms.gradescope import autograde, build
from nanocore.workbook.grading.options import Options
from tests.workbook.course.toy import NO_UPPER_LIMIT, RIGHT
from tests.workbook.grading.classroom import ONE, TWO, write

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs bash")


@pytest.fixture
def archive(room):
    (room.book.root / ONE).write_text(RIGHT, encoding="utf-8")
    build(room.book, Options(hidden=room.hide(), seed=246813579), room.root / "a.zip")
    with zipfile.ZipFile(room.root / "a.zip") as archive:
        yield archive


def unpack(archive, root, files):
    archive.extractall(root / "source", [n for n in archive.namelist() if not n.startswith("lib/")])
    return write(root / "submission", files).parent


def run_the_script(archive, root, files, python=sys.executable):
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
    results = run_the_script(archive, tmp_path, {ONE: NO_UPPER_LIMIT, TWO: RIGHT})
    assert results["score"] == 4
    tests = results["tests"]
    assert [(t["visibility"], t.get("score"), t.get("max_score"), t["status"]) for t in tests] == [
        ("visible", 1, 3, "failed"),
        ("after_published", 0, 4, "failed"),
        ("hidden", None, None, "failed"),
        ("visible", 3, 3, "passed"),
    ]
    assert "A zebra case." in tests.pop(2)["output"]
    assert "zebra" not in str(results) and "246813579" not in str(results)


def test_what_shows_at_once_does_not_depend_on_the_hidden_checks(room, tmp_path):
    build(room.book, Options(hidden=room.hide(), seed=5, reveal=True), room.root / "a.zip")
    sly = RIGHT.replace("    return", "    assert value < 1000\n    return")
    with zipfile.ZipFile(room.root / "a.zip") as archive:
        results = [autograde(unpack(archive, tmp_path, {ONE: each})) for each in (RIGHT, sly)]
    right, wrong = (each["tests"] for each in results)
    assert right[0] == wrong[0] and (right[1]["score"], wrong[1]["score"]) == (4, 0)
    assert wrong[1]["visibility"] == "after_published" and "A zebra case." in wrong[1]["output"]


def test_a_check_that_is_void_counts_for_nobody(room, tmp_path):
    last = room.assignment().exercises[0].checks[-1].name
    build(room.book, Options(only=["01"], void=[f"01:{last}"], seed=1), tmp_path / "a.zip")
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        assert autograde(unpack(archive, tmp_path, {ONE: NO_UPPER_LIMIT}))["score"] == 3


def test_an_empty_submission_is_told_why(archive, tmp_path):
    results = autograde(unpack(archive, tmp_path, {}))
    assert results["score"] == 0
    assert "It holds nothing" in results["output"]


@posix
def test_results_are_written_even_if_the_grader_dies(archive, tmp_path):
    assert "not a mark" in run_the_script(archive, tmp_path, {}, python="false")["output"]
