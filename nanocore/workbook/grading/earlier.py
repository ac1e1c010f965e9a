"""Takes over the folders of earlier releases.

The first kept results, but not the options or the work that they came from. Its marks stand until
their submissions are graded again. The second kept work, but took a new name for a new student.
"""

from dataclasses import replace
from pathlib import Path

from nanocore.errors import NanocoreError
from nanocore.workbook.course.workbook import Workbook
from nanocore.workbook.grading.intake.students import canvas_number
from nanocore.workbook.grading.lms.gradebook import Gradebook
from nanocore.workbook.grading.marking.assignment import Assignment
from nanocore.workbook.grading.marking.marks import Grade, Mark
from nanocore.workbook.grading.marking.store import Store
from nanocore.workbook.grading.options import Options
from nanocore.workbook.grading.reports.writing import read_results, to_record
from nanocore.workbook.grading.versions import Histories, History, Version


def options_of(out: Path, book: Workbook, given: Options) -> Options:
    """All but the place of the hidden checks can be told from the marks, if there are any."""
    if not (out / "results.json").exists():
        return Options()
    seed, grades = read_results(out / "results.json")
    marks = [mark for grade in grades for mark in grade.marks]
    if not given.hidden and any(mark.hidden for mark in marks):
        raise NanocoreError(
            f"{out} was graded with hidden checks, and does not say where they are. "
            "Give --hidden once more, and it will be kept."
        )
    ids = {exercise.id for exercise in book.exercises}
    worth = {mark.id: mark.max_points for mark in marks if mark.id in ids}
    unscaled = {m.id for m in marks if sum(c.max_points for c in m.checks) == m.max_points}
    return Options(seed=seed, only=list(worth), points=None if unscaled == set(worth) else worth)


def column_of(out: Path, saved: Options) -> list[str]:
    """The column that the last upload filled."""
    try:
        return Gradebook(out / "upload.csv", saved.column).column_ids
    except (NanocoreError, OSError):
        return []


def upgrade(out: Path, store: Store, histories: Histories) -> bool:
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
    store.set("worth", {mark.id: mark.max_points for grade in grades for mark in grade.marks})
    if not store.recall("page"):
        store.remember("page", {g.student: f"feedback/{Path(g.page).name}" for g in grades})
        store.remember("grade", {grade.student: to_record(grade) for grade in grades})
        store.remember("points", {grade.student: grade.points for grade in grades})
    return True


def as_it_stands(grade: Grade, assignment: Assignment) -> Grade:
    """An earlier grade, in the columns and on the scale that the assignment has now."""
    known = {mark.id: mark for mark in grade.marks if mark.max_points and not grade.doubt}
    marks, concerns = [], ("It was not graded before. Grade their submission again.",)
    for it in assignment.questions:
        if mark := known.get(it.id):
            points = mark.points and round(mark.points / mark.max_points * it.worth, 2)
            marks.append(replace(mark, points=points, max_points=it.worth))
        else:
            marks.append(Mark(it.id, it.title, "not graded", None, it.worth, concerns=concerns))
    return replace(grade, marks=tuple(marks), doubt="")
