"""Writes submissions, and grades them against toy exercises."""

import contextlib
import csv
import io
import zipfile
from concurrent.futures import Executor
from dataclasses import replace
from typing import ClassVar

from nanocore.workbook.course.checking.job import Limits
from nanocore.workbook.grading import grader
from nanocore.workbook.grading.marking.assignment import Assignment
from nanocore.workbook.grading.options import Options
from nanocore.workbook.grading.plan import Plan
from nanocore.workbook.grading.reports.writing import read_results
from nanocore.workbook.grading.sandbox.pools import local_workers
from tests.workbook.course.toy import HEADER, write_workbook

ONE, TWO = "exercises/01_one/one.py", "exercises/02_two/two.py"
QUICK = Limits(cpu_seconds=0.5, idle_seconds=0.5, memory_mb=64)
HIDDEN = f'''{HEADER}
@points(4)
def test_zebra(answer):
    """The zebra rule."""
    situation("A zebra case.")
    expect(answer.clamp(987654, 0, 1), 1, "the zebra")
'''


def zipped(files):
    """The bytes of a zip. A name may be a ZipInfo."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def write(root, files):
    root.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


class Remembering(Executor):
    """Most tests hand in the same few answers, so each is run once for all of them."""

    done: ClassVar = {}

    def __init__(self, executor):
        self._executor = executor

    def submit(self, run, task):
        key = run, repr(task)
        if key not in self.done or self.done[key].cancelled():
            self.done[key] = self._executor.submit(run, task)
        return self.done[key]


@contextlib.contextmanager
def remembering_workers():
    with local_workers(2) as workers:
        yield replace(workers, executor=Remembering(workers.executor))


class Classroom:
    """Two exercises of three points each, with a folder for submissions and one for results."""

    def __init__(self, root, book=None):
        self.root = root
        self.book = book or write_workbook(root / "book", "01_one", "02_two")
        self.source, self.out = root / "class", root / "out"

    def grade(self, files=None, *, seed=7, limits=Limits(), workers=None, **options):  # noqa: B008
        """Add these files to the submissions, and return the grades by student."""
        if files:
            write(self.source, files)
        given = Options(**options | ({"seed": seed} if seed else {}))
        plan = Plan(self.book, self.source, self.out, given)
        plan.assignment = replace(plan.assignment, limits=limits)
        with workers or remembering_workers() as pool:
            self.outcome = grader.run(plan, pool)
        return {grade.student.name: grade for grade in read_results(self.out / "results.json")[1]}

    def assignment(self, **options):
        return Assignment.load(self.book, Options(**options))

    def changes(self):
        return {who.name: [*map(str, own)] for who, own in self.outcome.changes.items()}

    def sheet(self, name, text):
        return write(self.root, {name: text}) / name

    def table(self, name):
        with (self.out / name).open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    def uploaded(self):
        """The marks for Canvas, by id."""
        return {row["ID"]: [*row.values()][-1] for row in self.table("upload.csv") if row["ID"]}

    def hide(self, checks=HIDDEN):
        return write(self.root / "hidden", {"01_one.py": checks})

    def feedback(self, name):
        return (self.out / "feedback" / f"{name}.html").read_text(encoding="utf-8")


def points(grade):
    return [mark.points for mark in grade.marks]
