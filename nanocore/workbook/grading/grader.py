"""One run of `nanocore grade`, from the submissions to the upload."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime

from nanocore.workbook.grading import earlier
from nanocore.workbook.grading.doubts import Doubts
from nanocore.workbook.grading.enrolment import Enrolment
from nanocore.workbook.grading.intake.students import Student, find_submissions
from nanocore.workbook.grading.lms import feedback
from nanocore.workbook.grading.marking.batch import Batch
from nanocore.workbook.grading.marking.copies import Group, find_copies
from nanocore.workbook.grading.marking.marks import Grade
from nanocore.workbook.grading.marking.store import Store, opened
from nanocore.workbook.grading.options import command
from nanocore.workbook.grading.plan import Plan
from nanocore.workbook.grading.reports.class_page import write_class_page
from nanocore.workbook.grading.reports.outcome import Outcome
from nanocore.workbook.grading.reports.pages import remove_page
from nanocore.workbook.grading.reports.writing import log_changes, write_grades
from nanocore.workbook.grading.sandbox.pools import Workers

Progress = Callable[[Sequence[Student]], Iterable[Student]]


def run(plan: Plan, workers: Workers, progress: Progress = iter) -> Outcome:
    with ExitStack() as held:
        found = []
        if plan.source and not plan.whose:
            found = held.enter_context(find_submissions(plan.source, plan.book, plan.out))
        store = held.enter_context(opened(plan.out))
        with store.transaction():  # A mistake in a name leaves the folder as it was.
            enrolment = Enrolment(plan, store, found)
            seed = store.seed(plan.options.seed)
            options = enrolment.options.model_copy(update={"seed": seed}).save(plan.out, plan.saved)
        batch = Batch(plan.assignment, seed, store, workers)
        batch.run((each, enrolment.work(each)) for each in progress(enrolment.students))
        outcome = Outcome(plan.assignment, seed, workers.gaps, plan.options.reveal, options)
        _report(enrolment, batch, store, outcome)
        return outcome


def _report(enrolment: Enrolment, batch: Batch, store: Store, outcome: Outcome) -> None:
    plan, out, authors = enrolment.plan, enrolment.plan.out, enrolment.roster.authors
    handed_in = [student for student in enrolment.students if authors[student] == student]
    outcome.copies = list(find_copies(plan.assignment, handed_in, enrolment.answer))
    doubts = Doubts(enrolment)
    write_grades(map(doubts.weigh, _grades(enrolment, batch, outcome.copies)), outcome, out)
    for student in enrolment.pages.keys() - authors.keys():
        remove_page(out / enrolment.pages[student])
    before = store.recall("points", enrolment.students)
    # Until now, a member who is marked apart had the team's marks.
    outcome.compare({s: before[team] for s, team in authors.items() if team in before} | before)
    outcome.notes = [*enrolment.notes, *outcome.unpassed()]
    if plan.options.conversation is not None:
        from nanocore.workbook.grading.conversation import write_sheets  # It brings the lab.

        grades = [grade for grade in outcome.grades if authors[grade.student] == grade.student]
        outcome.notes.append(write_sheets(grades, enrolment.work, batch, out))
    sure = {grade.student: grade for grade in outcome.grades if not doubts.holds(grade.student)}
    outcome.upload_notes = [*doubts.notes(), *_upload(enrolment, sure)]
    outcome.upload_notes += feedback.pack(outcome.grades, enrolment.roster.participants(), out)
    outcome.runs = batch.runs
    write_class_page(outcome, enrolment.answer, out)
    # Last, so that a run which fails on the way names its changes when it is repeated.
    log_changes(outcome, out / "changes.csv")
    with store.transaction():
        store.remember("points", {each.student: each.points for each in outcome.grades})


def _grades(enrolment: Enrolment, batch: Batch, copies: Sequence[Group]) -> Iterator[Grade]:
    plan, late = enrolment.plan, enrolment.roster.late()
    matches = {(s, g.exercise.id): g.concern(s) for g in copies for s in g.students}
    for student in enrolment.students:
        author, grade = enrolment.roster.authors[student], batch.grade(student, plan.options.reveal)
        if author in enrolment.standing:
            grade = earlier.as_it_stands(enrolment.standing[author], plan.assignment)
        whose = author or student
        marks = [replace(m, match=matches.get((whose, m.id), m.match)) for m in grade.marks]
        student = replace(student, late=student.late or student in late)
        grade = replace(grade, student=student, marks=tuple(marks), page=enrolment.pages[student])
        yield enrolment.hand_marks.apply(grade, team=author)


def _upload(enrolment: Enrolment, sure: dict[Student, Grade]) -> Iterator[str]:
    """Fill in the gradebook, and give the notes on it."""
    plan, roster, upload = enrolment.plan, enrolment.roster, enrolment.plan.out / "upload.csv"
    if not plan.gradebook:
        if upload.exists():
            yield f"{upload} has the marks of an earlier run. Add --gradebook to renew it."
        return
    made = plan.gradebook.path.stat().st_mtime
    is_stale = upload.exists() and made < upload.stat().st_mtime
    marks = {person: sure[s] for person, s in roster.matched.items() if s in sure}
    if (filled := enrolment.column_is_for) != plan.options.only:
        marks, advice = {}, command(plan.out, "--same-assignment")
        why = f"the column is for {', '.join(filled)}, and the exercises have changed"
        yield f"No mark was filled in: {why}. If you mean that:{advice}"
    yield from roster.notes()
    yield from plan.gradebook.fill(marks, plan.assignment.worth, upload, plan.options.scale)
    yield from roster.absent()
    if is_stale:
        yield (
            f"{plan.gradebook.path.name} is from {datetime.fromtimestamp(made):%d %b, %H:%M}. "
            "If you have uploaded or changed marks in this column since, export it again."
        )
