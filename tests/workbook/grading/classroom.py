"""Writes submissions, and grades them against toy exercises."""

import contextlib
import io
import zipfile
from dataclasses import replace

from nanocore.workbook.course.checking.job import Limits
from nanocore.workbook.grading.intake.students import find_students
from nanocore.workbook.grading.marking.assignment import Assignment
from nanocore.workbook.grading.marking.batch import Batch, local_workers
from nanocore.workbook.grading.marking.store import Store
from nanocore.workbook.grading.reports.writing import write_class_page, write_grades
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
        self.out.mkdir(exist_ok=True)
        assignment = replace(Assignment.load(self.book, **options), limits=limits)
        with (
            find_students(self.source, self.book, self.out) as students,
            workers or local_workers(2) as pool,
            contextlib.closing(Store(self.out / "runs.sqlite")) as store,
        ):
            self.batch = Batch(assignment, store.seed(seed), store, pool)
            self.batch.run(students)
            self.summary = write_grades(self.batch, self.out)
            write_class_page(self.batch, self.summary, [], self.out)
            return {grade.student: grade for grade in self.batch.grades()}

    def hide(self, checks=HIDDEN):
        return write(self.root / "hidden", {"01_one.py": checks})

    def feedback(self, name):
        return (self.out / "feedback" / f"{name}.html").read_text(encoding="utf-8")


def points(grade):
    return [mark.points for mark in grade.marks]
