"""Checking with no process of its own. Only the limit on time takes a real browser."""

import os
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest

from nanocore.workbook import browser
from nanocore.workbook.course.checking import process, tally
from nanocore.workbook.course.checking.job import Job
from nanocore.workbook.course.learning.check_report import Report
from nanocore.workbook.course.workbook import Workbook

BOOK = Workbook.find()


@pytest.fixture(autouse=True)
def as_in_a_browser(monkeypatch):
    for module in (browser, process, tally):
        monkeypatch.setattr(module, "IN_BROWSER", True)
    monkeypatch.setattr(browser, "ticking", lambda *_: nullcontext())
    monkeypatch.setattr(sys, "dont_write_bytecode", sys.dont_write_bytecode)


def check(number, more=b""):
    exercise = BOOK.exercise(number)
    return process.run(Job(exercise, BOOK.solution(exercise).read_bytes() + more))


def test_one_check_leaves_nothing_behind_for_the_next():
    before = list(sys.path), dict(os.environ), Path.cwd(), sys.stdout
    assert "nobody types" in check("22", b"\ninput()").first_failed.failure.message
    assert [check(number).status for number in ("22", "04")] == ["passed", "passed"]
    assert (sys.path, dict(os.environ), Path.cwd(), sys.stdout) == before
    assert {"checks", "suspect", "endless_spinner"}.isdisjoint(sys.modules)


def test_a_learners_tests_run_in_one_check_after_another():
    assert [check(number).status for number in ("16", "13", "16")] == ["passed"] * 3


def test_a_check_that_needs_a_thread_is_skipped_and_the_others_decide():
    result = check("06")
    (skipped,) = [each for each in result.checks if each.status != "passed"]
    assert (result.status, skipped.status, skipped.points) == ("passed", "unavailable", 0)
    assert "This needs a thread" in str(list(Report(BOOK).exercise(result)))

    result = check("06", b"\nSqliteLogger.close = lambda self: None\n")
    assert (result.status, result.first_failed.status) == ("failed", "failed")
