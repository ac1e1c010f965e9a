"""A whole class. By default it is small, and its exercises are toys.

NANOCORE_CLASS_SIZE=200 grades that many students on the real exercises, and NANOCORE_CLASS_DASK=1
then grades them on a local Dask cluster too.
"""

import os

import pytest

from nanocore.workbook.course.authoring.handout import original
from nanocore.workbook.course.workbook import Workbook
from nanocore.workbook.grading.sandbox.pools import dask_workers
from tests.workbook.grading.classroom import QUICK, Classroom
from tests.workbook.grading.mixed_class import SEED, write_class

SIZE = int(os.environ.get("NANOCORE_CLASS_SIZE", 0))
DASK = not SIZE or os.environ.get("NANOCORE_CLASS_DASK") == "1"


def marks(grades):
    return {name: {mark.id: mark.points for mark in each.marks} for name, each in grades.items()}


def test_a_mixed_class_gets_exactly_the_expected_marks_here_and_on_dask(tmp_path):
    room = Classroom(tmp_path, Workbook.find(original()) if SIZE else None)
    options = {"seed": SEED} if SIZE else {"seed": SEED, "limits": QUICK}
    expected = write_class(room.source, room.book, SIZE or 10)
    grades = room.grade(**options)
    assert marks(grades) == {name: each.points for name, each in expected.items()}
    for name, each in expected.items():
        passed = {(m.id, c.name) for m in grades[name].marks for c in m.checks if c.points}
        assert passed.isdisjoint(each.fails.items())
    if DASK:
        distributed = pytest.importorskip("distributed")
        room.out = tmp_path / "on_dask"
        shape = {"n_workers": 2 if SIZE else 1, "threads_per_worker": 1, "processes": bool(SIZE)}
        address = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
        with distributed.LocalCluster(**shape, **address) as cluster:
            again = room.grade(workers=dask_workers(cluster.scheduler_address), **options)
        assert room.outcome.runs
        assert marks(again) == marks(grades)


def test_every_solution_gets_full_marks_when_confined(tmp_path):
    book = Workbook.find(original())
    files = {f"ada/{e.relative_file}": book.solution(e).read_bytes() for e in book.exercises}
    grade = Classroom(tmp_path, book).grade(files, seed=424242)["ada"]
    assert all("It matches a solution" in reason for reason in grade.reasons)
    assert {mark.status for mark in grade.marks} == {"passed"}
