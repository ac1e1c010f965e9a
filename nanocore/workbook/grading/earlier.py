"""Takes over the folders of earlier releases.

The first kept results, but not the options or the work that they came from. Its marks stand until
their submissions are graded again. The second kept work, but took a new name for a new student.
"""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from nanocore.errors import NanocoreError
from nanocore.workbook.course.workbook import Workbook
from nanocore.workbook.grading.intake.students import canvas_number
from nanocore.workbook.grading.lms.gradebook import Gradebook
from nanocore.workbook.grading.marking.assignment import Assignment
from nanocore.workbook.grading.marking.marks import Grade, Mark
from nanocore.workbook.grading.marking.store import Store
from nanocore.workbook.grading.options import Options
from nanocore.workbook.grading.reports.summary import TOTAL
from nanocore.workbook.grading.reports.writing import read_results, to_record
from nanocore.workbook.grading.versions import Histories, History, Version


def options_of(results: Path, book: Workbook, given: Options) -> Options:
    """All but the place of the hidden checks can be told from the marks."""
    seed, grades = read_results(results)
    marks = [mark for grade, _ in grades for mark in grade.marks]
    if not given.hidden and any(mark.hidden for mark in marks):
        raise NanocoreError(
            f"{results.parent} was graded with hidden checks, and does not say where they are. "
            "Give --hidden once more, and it will be kept."
        )
    ids = {exercise.id for exercise in book.exercises}
    worth = {mark.id: mark.max_points for mark in marks if mark.id in ids}
    unscaled = {m.id for m in marks if sum(c.max_points for c in m.checks) == m.max_points}
    values: dict[str, Any] = {"seed": seed, "only": list(worth)}
    return Options(**values, points=None if unscaled == set(worth) else worth)


def upgrade(out: Path, saved: Options, store: Store, histories: Histories) -> bool:
    """Fill in what this release remembers and they did not. Returns whether there was need."""
    for work, student, source in store.upgrade():
        history = histories.setdefault(student, History(student))
        if student.name != history.student.name:
            history.doubt = "an earlier release took them for two students, as their name changed"
        history.rename(student)
        history.versions.append(Version(work, source, student.late))
        history.counts = len(history.versions)
        history.last_seen[student.lms or source] = history.counts, canvas_number(student.upload)
    if store.setting("worth") or not (out / "results.json").exists():
        return False
    _, grades = read_results(out / "results.json")
    store.set("worth", {mark.id: mark.max_points for grade, _ in grades for mark in grade.marks})
    with contextlib.suppress(NanocoreError, OSError):
        store.set("column", Gradebook(out / "upload.csv", saved.column).column_ids)
    if not store.recall("page"):
        _adopt(grades, store)
    return True


def _adopt(grades: Sequence[tuple[Grade, str]], store: Store) -> None:
    store.remember("page", {grade.student: page for grade, page in grades})
    store.remember("grade", {grade.student: to_record(grade, page) for grade, page in grades})
    points = {g.student: {m.id: m.points for m in g.marks} | {TOTAL: g.total} for g, _ in grades}
    store.remember("points", points)


def as_it_stands(grade: Grade, assignment: Assignment) -> Grade:
    """An earlier grade, in the columns and on the scale that the assignment has now."""
    known = () if grade.doubt else grade.marks
    marks = (_carried(known, q.id, q.title, q.worth) for q in assignment.questions)
    return replace(grade, marks=tuple(marks), doubt="")


def _carried(marks: Sequence[Mark], id: str, title: str, worth: float) -> Mark:
    mark = next((mark for mark in marks if mark.id == id and mark.max_points), None)
    if mark is None:
        concern = "It was not graded before. Grade their submission again."
        return Mark(id, title, "not graded", None, worth, concerns=(concern,))
    points = mark.points and round(mark.points / mark.max_points * worth, 2)
    return replace(mark, points=points, max_points=worth)
