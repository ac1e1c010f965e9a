"""One run of `nanocore grade`, from the options to the upload."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from nanocore.errors import NanocoreError
from nanocore.workbook.course.workbook import Workbook
from nanocore.workbook.grading import earlier
from nanocore.workbook.grading.doubts import Doubts
from nanocore.workbook.grading.enrolment import Enrolment
from nanocore.workbook.grading.intake.students import Student, Submission, find_submissions
from nanocore.workbook.grading.lms import feedback
from nanocore.workbook.grading.lms.gradebook import Gradebook
from nanocore.workbook.grading.marking.adjustments import read_adjustments
from nanocore.workbook.grading.marking.assignment import Assignment
from nanocore.workbook.grading.marking.batch import Batch
from nanocore.workbook.grading.marking.copies import Group, find_copies
from nanocore.workbook.grading.marking.marks import Grade
from nanocore.workbook.grading.marking.store import opened
from nanocore.workbook.grading.options import FILE, INCIDENT, Decisions, Options, command
from nanocore.workbook.grading.reports.class_page import write_class_page
from nanocore.workbook.grading.reports.outcome import Outcome
from nanocore.workbook.grading.reports.pages import name_pages, remove_page
from nanocore.workbook.grading.reports.writing import log_changes, write_grades
from nanocore.workbook.grading.sandbox.confinement import keep_private
from nanocore.workbook.grading.sandbox.pools import Workers

Progress = Callable[[Sequence[Student]], Iterable[Student]]


class Grader:
    """Making one reads and checks the instructor's files, and writes nothing."""

    def __init__(
        self, book: Workbook, source: Path | None, out: Path, given: Options, once: Decisions
    ) -> None:
        self._source, self._out, self._given, self._once = source, out, given, once
        has_options = (out / FILE).exists()
        saved = Options.read(out, given) if has_options else earlier.options_of(out, book, given)
        self._saved, options = saved, saved.updated(given)
        private = options.hidden, options.gradebook, options.adjust, options.incident
        keep_private(book.root, source, out, *private)
        self.assignment = Assignment.load(book, options)
        # Spelled out, so that an exercise that is released later does not join in.
        only = [question.id for question in self.assignment.exercises] or [INCIDENT]
        self._options = options.model_copy(update={"only": only})
        self.gradebook = Gradebook(options.gradebook, options.column) if options.gradebook else None
        self._rows = read_adjustments(options.adjust, self.assignment) if options.adjust else []
        self.kept = [name for name, value in saved if value and name not in given.model_fields_set]
        if once.whose and not source:
            raise NanocoreError("--as says whose a zip or a folder is. Name that too.")
        if source is None and not (out / "results.json").exists():
            raise NanocoreError(f"Nothing has been graded into {out} yet. Name the submissions.")

    def run(self, workers: Workers, progress: Progress = iter) -> Outcome:
        source, out, book = self._source, self._out, self.assignment.book
        with contextlib.ExitStack() as held:
            found = []
            if source and not self._once.whose:
                found = held.enter_context(find_submissions(source, book, out))
            self._store = store = held.enter_context(opened(out))
            with store.transaction():  # A mistake in a name leaves the folder as it was.
                self._enrolment = enrolment = self._enrol(found)
                self._pages = name_pages(enrolment.students, store)
                seed = store.seed(self._options.seed)
                options = self._options.model_copy(update={"seed": seed}).save(out, self._saved)
            batch = Batch(self.assignment, seed, store, workers)
            batch.run((each, enrolment.work(each)) for each in progress(enrolment.students))
            outcome = Outcome(self.assignment, seed, workers.gaps, self._options.reveal, options)
            self._report(batch, outcome)
            return outcome

    def _enrol(self, found: Sequence[Submission]) -> Enrolment:
        source, once, store = self._source, self._once, self._store
        enrolment = Enrolment(self._out, self._options, self.assignment, self.gradebook, store)
        if gradebook := self.gradebook:
            known = store.setting("column") or earlier.column_of(self._out, self._saved)
            if known and set(known).isdisjoint(gradebook.column_ids):
                title = f"{gradebook.column_title!r} of {gradebook.path}"
                self._refuse(f"{title} is not the column that it filled before")
            store.set("column", gradebook.column_ids)
            if once.same_assignment or not store.setting("column's exercises"):
                store.set("column's exercises", self._options.only)
        enrolment.decide(self._given.drop, once.use)
        if source and once.whose:
            enrolment.take_as(once.whose, source)
        elif source:
            is_new, has_moved_on = enrolment.take_in(source, found)
            if is_new and self._asks_for_other_exercises():
                self._refuse("these options have other exercises, and the work is new too")
            if has_moved_on:
                self._refuse(
                    f"most of the class has new work in {source} that could answer another"
                )
        self._options = enrolment.enrol(self._rows)
        enrolment.confirm(once.confirm)
        return enrolment

    def _asks_for_other_exercises(self) -> bool:
        def asked(options: Options) -> tuple[object, ...]:
            exercises = self.assignment.book.listed(set(options.only) - {INCIDENT})
            return exercises, options.by_hand.keys(), options.incident is None

        return bool(self._saved.only) and asked(self._saved) != asked(self._options)

    def _refuse(self, why: str) -> None:
        if not self._once.same_assignment:
            raise NanocoreError(
                f"{self._out} seems to hold another assignment: {why}. Nothing was changed. Give "
                "this one a new --out or, if it is the same one, add --same-assignment."
            )

    def _grades(self, batch: Batch, copies: Sequence[Group]) -> Iterator[Grade]:
        enrolment, late = self._enrolment, self._enrolment.roster.late()
        matches = {(s, g.exercise.id): g.concern(s) for g in copies for s in g.students}
        for student in enrolment.students:
            author, grade = (
                enrolment.roster.authors[student],
                batch.grade(student, self._options.reveal),
            )
            if author in enrolment.standing:
                grade = earlier.as_it_stands(enrolment.standing[author], self.assignment)
            whose = author or student
            marks = [replace(m, match=matches.get((whose, m.id), m.match)) for m in grade.marks]
            student = replace(student, late=student.late or student in late)
            grade = replace(grade, student=student, marks=tuple(marks), page=self._pages[student])
            yield enrolment.hand_marks.apply(grade, team=author)

    def _report(self, batch: Batch, outcome: Outcome) -> None:
        out, enrolment, authors = self._out, self._enrolment, self._enrolment.roster.authors
        handed_in = [student for student in enrolment.students if authors[student] == student]
        outcome.copies = list(find_copies(self.assignment, handed_in, enrolment.answer))
        doubts = Doubts(enrolment, self._options.adjust)
        write_grades(map(doubts.weigh, self._grades(batch, outcome.copies)), outcome, out)
        for student in self._pages.keys() - authors.keys():
            remove_page(out / self._pages[student])
        before = self._store.recall("points", enrolment.students)
        # Until now, a member who is marked apart had the team's marks.
        outcome.compare({s: before[team] for s, team in authors.items() if team in before} | before)
        outcome.notes = [*enrolment.notes, *outcome.unpassed()]
        if self._options.conversation is not None:
            from nanocore.workbook.grading.conversation import write_sheets  # It brings the lab.

            grades = [grade for grade in outcome.grades if authors[grade.student] == grade.student]
            outcome.notes.append(write_sheets(grades, enrolment.work, batch, out))
        outcome.upload_notes = [*doubts.notes(), *self._give_back(outcome.grades, doubts)]
        outcome.runs = batch.runs
        write_class_page(outcome, enrolment.answer, out)
        # Last, so that a run which fails on the way names its changes when it is repeated.
        log_changes(outcome, out / "changes.csv")
        with self._store.transaction():
            self._store.remember("points", {each.student: each.points for each in outcome.grades})

    def _give_back(self, grades: Sequence[Grade], doubts: Doubts) -> Iterator[str]:
        upload, gradebook, roster = self._out / "upload.csv", self.gradebook, self._enrolment.roster
        if gradebook:
            made = gradebook.path.stat().st_mtime
            is_stale = upload.exists() and made < upload.stat().st_mtime
            sure = {grade.student: grade for grade in grades if not doubts.holds(grade.student)}
            marks = {person: sure[s] for person, s in roster.matched.items() if s in sure}
            if (filled := self._store.setting("column's exercises")) != self._options.only:
                marks, advice = {}, command(self._out, "--same-assignment")
                why = f"the column is for {', '.join(filled)}, and the exercises have changed"
                yield f"No mark was filled in: {why}. If you mean that:{advice}"
            yield from roster.notes()
            yield from gradebook.fill(marks, self.assignment.worth, upload, self._options.scale)
            yield from roster.absent()
            if is_stale:
                yield (
                    f"{gradebook.path.name} is from {datetime.fromtimestamp(made):%d %b, %H:%M}. "
                    "If you have uploaded or changed marks in this column since, export it again."
                )
        elif upload.exists():
            yield f"{upload} has the marks of an earlier run. Add --gradebook to renew it."
        yield from feedback.pack(grades, roster.participants(), self._out)
