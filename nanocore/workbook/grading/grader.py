"""One run of `nanocore grade`, from the options to the upload."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import filelock

from nanocore.atomic import write_whole
from nanocore.errors import NanocoreError
from nanocore.workbook.course.workbook import Workbook
from nanocore.workbook.grading import earlier
from nanocore.workbook.grading.doubts import Doubts
from nanocore.workbook.grading.enrolment import Enrolment
from nanocore.workbook.grading.intake.students import (
    Student,
    Submission,
    find_submissions,
    loose_submission,
)
from nanocore.workbook.grading.lms import feedback
from nanocore.workbook.grading.lms.gradebook import Gradebook
from nanocore.workbook.grading.marking.adjustments import read_adjustments
from nanocore.workbook.grading.marking.assignment import Assignment
from nanocore.workbook.grading.marking.batch import Batch
from nanocore.workbook.grading.marking.copies import Group, find_copies
from nanocore.workbook.grading.marking.data import INCIDENT
from nanocore.workbook.grading.marking.marks import Grade
from nanocore.workbook.grading.marking.store import Store
from nanocore.workbook.grading.options import FILE, Decisions, Options
from nanocore.workbook.grading.reports.class_page import Outcome, write_class_page
from nanocore.workbook.grading.reports.pages import name_pages
from nanocore.workbook.grading.reports.summary import Summary
from nanocore.workbook.grading.reports.writing import About, log_changes, write_grades
from nanocore.workbook.grading.sandbox.confinement import keep_private
from nanocore.workbook.grading.sandbox.pools import Workers

_PREFACE = "# The options of `nanocore grade` for this folder. Paths start from here.\n"

Progress = Callable[[Sequence[Student]], Iterable[Student]]


class Grader:
    """Making one reads and checks the instructor's files, and writes nothing."""

    def __init__(
        self,
        book: Workbook,
        source: Path | None,
        out: Path,
        given: Options,
        once: Decisions | None = None,
    ) -> None:
        self._book, self._source, self._out = book, source, out
        self._given, self._once = given, once or Decisions()
        keep_private(book.root, source, out, given.hidden, given.gradebook, given.adjust)
        self._saved = saved = _saved_options(book, out, given)
        options = saved.updated(given)
        keep_private(book.root, options.hidden, options.gradebook, options.adjust, options.incident)
        self.assignment = Assignment.load(
            book,
            ",".join(options.only),
            options.points,
            options.hidden,
            options.void,
            options.written,
            options.incident,
            options.conversation,
        )
        # Spelled out, so that an exercise that is released later does not join in.
        only = [question.id for question in self.assignment.exercises] or [INCIDENT]
        self._options = options.model_copy(update={"only": only})
        self._gradebook = (
            Gradebook(options.gradebook, options.column) if options.gradebook else None
        )
        self._rows = read_adjustments(options.adjust, self.assignment) if options.adjust else []
        self.has_gradebook = bool(self._gradebook)
        self.kept = [name for name, value in saved if value and name not in given.model_fields_set]
        if self._once.whose and not source:
            raise NanocoreError("--as says whose a zip or a folder is. Name that too.")
        if source is None and not (out / "results.json").exists():
            raise NanocoreError(f"Nothing has been graded into {out} yet. Name the submissions.")

    def run(self, workers: Workers, progress: Progress = iter) -> Outcome:
        with contextlib.ExitStack() as held:
            found: list[Submission] = []
            if self._source and self._once.whose:
                found = [loose_submission(self._source)]
            elif self._source:
                found = held.enter_context(find_submissions(self._source, self._book, self._out))
            self._store = held.enter_context(_opened(self._out))
            with self._store.transaction():  # A mistake in a name leaves the folder as it was.
                self._enrolment = enrolment = self._enrol(found)
                students = enrolment.students
                self._pages = name_pages(students, self._store.recall("page", students))
                self._store.remember("page", self._pages)
                seed = self._store.seed(self._options.seed)
                options = self._save_options(seed)
            batch = Batch(self.assignment, seed, self._store, workers)
            students = [
                s for s in students if enrolment.roster.authors[s] not in enrolment.standing
            ]
            batch.run((student, enrolment.work(student)) for student in progress(students))
            about = About(self.assignment, seed, workers.gaps, self._options.reveal)
            return self._report(batch, about, options)

    def _enrol(self, found: Sequence[Submission]) -> Enrolment:
        source, once = self._source, self._once
        enrolment = Enrolment(self._out, self._saved, self.assignment, self._gradebook, self._store)
        self._keep_to_one_column()
        enrolment.decide(self._given.drop, once.use)
        if source and once.whose:
            enrolment.take_as(once.whose, source, found[0], self._options)
        elif source:
            is_new, has_moved_on = enrolment.take_in(source, found)
            if is_new and self._asks_for_other_exercises():
                self._refuse("these options have other exercises, and the work is new too")
            if has_moved_on:
                self._refuse(f"most of the class has new work on other exercises in {source}")
        self._options = enrolment.enrol(self._options, self._rows)
        enrolment.confirm(once.confirm)
        return enrolment

    def _keep_to_one_column(self) -> None:
        if gradebook := self._gradebook:
            known = self._store.setting("column")
            if known and set(known).isdisjoint(gradebook.column_ids):
                title = f"{gradebook.column_title!r} of {gradebook.path}"
                self._refuse(f"{title} is not the column that it filled before")
            self._store.set("column", gradebook.column_ids)

    def _asks_for_other_exercises(self) -> bool:
        saved, now = self._saved, self._options
        ids = {each.id for each in self._book.listed(set(saved.only) - {INCIDENT})}
        return bool(saved.only) and (
            ids != {question.id for question in self.assignment.exercises}
            or (saved.by_hand.keys(), not saved.incident) != (now.by_hand.keys(), not now.incident)
        )

    def _refuse(self, why: str) -> None:
        if not self._once.same_assignment:
            raise NanocoreError(
                f"{self._out} seems to hold another assignment: {why}. Nothing was changed. Give "
                "this one a new --out or, if it is the same one, add --same-assignment."
            )

    def _save_options(self, seed: int) -> str:
        """A file that says the same already is left alone, with the instructor's comments."""
        text = self._options.model_copy(update={"seed": seed}).to_toml(self._out)
        if not (self._out / FILE).exists() or self._saved.to_toml(self._out) != text:
            write_whole(self._out / FILE, _PREFACE + text)
        return text

    def _grades(self, batch: Batch, copies: Sequence[Group]) -> Iterator[Grade]:
        enrolment = self._enrolment
        late, matches = enrolment.roster.late(), defaultdict[Student, dict[str, str]](dict)
        for group in copies:
            for student in group.students:
                matches[student][group.exercise.id] = group.concern(student)
        for student in enrolment.students:
            author = enrolment.roster.authors[student]
            if author in enrolment.standing:
                grade = earlier.as_it_stands(enrolment.standing[author], self.assignment)
            else:
                grade = batch.grade(student, reveal=self._options.reveal)
            grade = replace(grade, student=replace(student, late=student.late or student in late))
            grade = enrolment.adjustments.apply(grade, team=author)
            own = matches[author or student]
            marks = (
                replace(mark, match=own[mark.id]) if mark.id in own else mark
                for mark in grade.marks
            )
            yield replace(grade, marks=tuple(marks))

    def _report(self, batch: Batch, about: About, options: str) -> Outcome:
        out, enrolment, authors = self._out, self._enrolment, self._enrolment.roster.authors
        handed_in = [student for student in enrolment.students if authors[student] == student]
        copies = list(find_copies(self.assignment, handed_in, enrolment.answer))
        doubts = Doubts(enrolment, self._options.adjust)
        grades = map(doubts.weigh, self._grades(batch, copies))
        summary = write_grades(grades, about, self._pages, out)
        before = self._store.recall("points", enrolment.students)
        # Until now, a member who is marked apart had the team's marks.
        before = {s: before[team] for s, team in authors.items() if team in before} | before
        changes = summary.changes(before)
        notes = [*enrolment.notes, *summary.unpassed()]
        if self._options.conversation is not None:
            from nanocore.workbook.grading.conversation import write_sheets  # It brings the lab.

            write_sheets(summary.rows, enrolment, batch, out / "conversations.html")
            notes.append(f"The questions to ask each student are in {out / 'conversations.html'}.")
        upload_notes = [*doubts.notes(), *self._give_back(summary, doubts)]
        outcome = Outcome(about, summary, options, changes, copies, notes, upload_notes, batch.runs)
        write_class_page(outcome, enrolment.answer, out)
        # Last, so that a run which fails on the way names its changes when it is repeated.
        log_changes((each for own in changes.values() for each in own), out / "changes.csv")
        with self._store.transaction():
            self._store.remember("points", {row.student: row.points for row in summary.rows})
        return outcome

    def _give_back(self, summary: Summary, doubts: Doubts) -> list[str]:
        upload, gradebook = self._out / "upload.csv", self._gradebook
        roster, advice = self._enrolment.roster, self._enrolment.advice
        notes, participants = [], {}
        if gradebook:
            made = gradebook.path.stat().st_mtime
            is_stale = upload.exists() and made < upload.stat().st_mtime
            rows = {row.student: row for row in summary.rows if not doubts.holds(row)}
            marks = {person: rows[s] for person, s in roster.matched.items() if s in rows}
            filled = gradebook.fill(
                marks, self.assignment.worth, upload, advice, self._options.scale
            )
            notes = [*roster.notes(), *filled, *roster.absent()]
            if is_stale:
                notes.append(
                    f"{gradebook.path.name} is from {datetime.fromtimestamp(made):%d %b, %H:%M}. "
                    "If you have uploaded or changed marks in this column since, export it again."
                )
            if not gradebook.is_canvas and not any(person.groups for person in gradebook.people):
                participants = {s: p.id for p, s in roster.matched.items() if s not in roster.teams}
        elif upload.exists():
            notes.append(f"{upload} has the marks of an earlier run. Add --gradebook to renew it.")
        return notes + feedback.pack(summary.rows, participants, self._out)


def _saved_options(book: Workbook, out: Path, given: Options) -> Options:
    if not (out / FILE).exists():
        results = out / "results.json"
        return earlier.options_of(results, book, given) if results.exists() else Options()
    saved = Options.read(out)
    for name, path in saved.paths():
        if name not in given.model_fields_set and not path.exists():
            raise NanocoreError(
                f"{out / FILE} has {path} for `{name}`, and it is not there. "
                f"Give --{name}, or take the line out."
            )
    return saved


@contextlib.contextmanager
def _opened(out: Path) -> Iterator[Store]:
    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(out / ".lock").acquire(timeout=0)
    except filelock.Timeout:
        raise NanocoreError(f"Another `nanocore grade` is using {out}. Wait for it.") from None
    with lock, contextlib.closing(Store(out / "runs.sqlite")) as store:
        yield store
