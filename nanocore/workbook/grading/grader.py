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
from nanocore.workbook.grading.intake.answers import Chosen, Work, find_answers
from nanocore.workbook.grading.intake.names import Names
from nanocore.workbook.grading.intake.students import Student, Submission, find_submissions
from nanocore.workbook.grading.lms import feedback
from nanocore.workbook.grading.lms.gradebook import Gradebook
from nanocore.workbook.grading.lms.roster import Roster
from nanocore.workbook.grading.marking.adjustments import Adjustments, read_adjustments
from nanocore.workbook.grading.marking.assignment import Assignment
from nanocore.workbook.grading.marking.batch import Batch
from nanocore.workbook.grading.marking.copies import Group, find_copies
from nanocore.workbook.grading.marking.data import INCIDENT
from nanocore.workbook.grading.marking.marks import Grade
from nanocore.workbook.grading.marking.store import Store
from nanocore.workbook.grading.options import FILE, Options
from nanocore.workbook.grading.reports.class_page import Outcome, write_class_page
from nanocore.workbook.grading.reports.pages import name_pages
from nanocore.workbook.grading.reports.summary import Summary
from nanocore.workbook.grading.reports.writing import About, from_record, log_changes, write_grades
from nanocore.workbook.grading.sandbox.confinement import keep_private
from nanocore.workbook.grading.sandbox.pools import Workers

_PREFACE = "# The options of `nanocore grade` for this folder. Paths start from here.\n"

Progress = Callable[[Sequence[Student]], Iterable[Student]]


class Grader:
    """Making one reads and checks the instructor's files, and writes nothing."""

    def __init__(self, book: Workbook, source: Path | None, out: Path, given: Options) -> None:
        self._book, self._source, self._out = book, source, out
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
        self._notes: list[str] = []
        self._gone: set[Student] = set()  # From the source that they were found in.
        if source is None and not (out / "results.json").exists():
            raise NanocoreError(f"Nothing has been graded into {out} yet. Name the submissions.")

    def run(self, workers: Workers, progress: Progress = iter) -> Outcome:
        with contextlib.ExitStack() as held:
            found: list[Submission] = []
            if self._source:
                found = held.enter_context(find_submissions(self._source, self._book, self._out))
            self._store = held.enter_context(_opened(self._out))
            with self._store.transaction():  # A mistake in a name leaves the folder as it was.
                self._take_in(found)
                self._enrol()
                seed = self._store.seed(self._options.seed)
                options = self._save_options(seed)
            batch = Batch(self.assignment, seed, self._store, workers)
            students = [s for s in self._students if self._roster.authors[s] not in self._standing]
            batch.run((student, self._work(student)) for student in progress(students))
            about = About(self.assignment, seed, workers.gaps, self._options.reveal)
            return self._report(batch, about, options)

    def _take_in(self, found: Sequence[Submission]) -> None:
        store, wanted = self._store, self.assignment.wanted()
        if (self._out / "results.json").exists() and not store.recall("page"):
            earlier.adopt(self._out / "results.json", store)
        if not self._source:
            return
        source, before = str(self._source.resolve()), store.students()
        present = {each.student for each in found}
        is_same_work = source in before.values() and present >= before.keys()
        if before and not is_same_work and self._asks_for_other_exercises():
            raise NanocoreError(f"{self._out} holds another assignment. Give this one a new --out.")
        newcomers = {}
        for each in found:
            student, work = each.student, find_answers(each.files(), wanted)
            if not store.hand_in(student, source, work):
                place = before[student]
                self._notes.append(f"{student.label} is graded on their later work, in {place}.")
            if student not in before:
                newcomers[_contents(work)] = student
        is_same_class = not present.isdisjoint(before)
        for student in (s for s, place in before.items() if place == source and s not in present):
            work = store.work(student)
            renamed = is_same_class and not student.id and newcomers.get(_contents(work))
            if work.refusal or renamed:
                store.forget(student, source)
                now = f"now called {renamed.label}" if renamed else "gone, and had no mark"
                self._notes.append(f"{student.label} is {now}.")
            else:
                self._gone.add(student)

    def _asks_for_other_exercises(self) -> bool:
        names = set(self._saved.only)
        ids = names & {INCIDENT} | {each.id for each in self._book.listed(names - {INCIDENT})}
        return bool(ids) and ids.isdisjoint(self._options.only)

    def _enrol(self) -> None:
        """Settle who is in the class, and whose rows in the gradebook and the adjustments are."""
        store, options = self._store, self._options
        works = store.students()
        records = store.recall("grade")
        standing = {s: from_record(record) for s, record in records.items() if s not in works}
        everybody = [*works, *(grade.student for grade in standing.values())]
        names = Names(everybody)
        try:
            dropped = {names.one(name) for name in options.drop}
        except NanocoreError as error:
            raise NanocoreError(f"--drop, or `drop` in {self._out / FILE}: {error}") from None
        self._standing = {s: grade for s, grade in standing.items() if s not in dropped}
        kept = sorted(set(everybody) - dropped, key=lambda student: student.order)
        self._roster = Roster(kept, self._gradebook, options.match)
        self._adjustments = Adjustments(options.adjust, self._rows, self._roster.find)
        self._students = sorted(self._roster.authors, key=lambda student: student.order)
        self._pages = name_pages(self._students, store.recall("page"))
        store.remember("page", self._pages)
        self._notes += [
            f"{student.label} is no longer in {self._source}, and counts until you use --drop."
            for student in kept
            if student in self._gone
        ]
        if self._standing:
            self._notes.append(
                f"{len(self._standing)} students have the marks of an earlier run, which did not "
                "keep their work. To regrade them, grade their submissions again."
            )

    def _save_options(self, seed: int) -> str:
        """A file that says the same already is left alone, with the instructor's comments."""
        text = self._options.model_copy(update={"seed": seed}).to_toml(self._out)
        if not (self._out / FILE).exists() or self._saved.to_toml(self._out) != text:
            write_whole(self._out / FILE, _PREFACE + text)
        return text

    def _work(self, student: Student) -> Work:
        if author := self._roster.authors[student]:
            return self._store.work(author)
        if not self._adjustments.gives_points(student):  # A comment alone does not make a 0.
            return Work(refusal="Nothing was handed in.")
        return Work(sought=[each.key for each in self.assignment.wanted()])

    def _answer(self, student: Student, key: str) -> Chosen | None:
        author = self._roster.authors[student]
        return self._store.answer(author, key) if author else None

    def _grades(self, batch: Batch, copies: Sequence[Group]) -> Iterator[Grade]:
        late, matches = self._roster.late(), defaultdict[Student, dict[str, str]](dict)
        for group in copies:
            for student in group.students:
                matches[student][group.exercise.id] = group.concern(student)
        for student in self._students:
            author = self._roster.authors[student]
            if author in self._standing:
                grade = earlier.as_it_stands(self._standing[author], self.assignment)
            else:
                grade = batch.grade(student, reveal=self._options.reveal)
            grade = replace(grade, student=replace(student, late=student.late or student in late))
            grade = self._adjustments.apply(grade, team=author)
            own = matches[author or student]
            marks = (
                replace(mark, match=own[mark.id]) if mark.id in own else mark
                for mark in grade.marks
            )
            yield replace(grade, marks=tuple(marks))

    def _report(self, batch: Batch, about: About, options: str) -> Outcome:
        out, authors = self._out, self._roster.authors
        handed_in = [student for student in self._students if authors[student] == student]
        copies = list(find_copies(self.assignment, handed_in, self._answer))
        summary = write_grades(self._grades(batch, copies), about, self._pages, out)
        before = self._store.recall("points")
        # Until now, a member who is marked apart had the team's marks.
        before = {s: before[team] for s, team in authors.items() if team in before} | before
        changes = summary.changes(before)
        notes = [*self._notes, *summary.unpassed()]
        upload_notes = self._give_back(summary)
        outcome = Outcome(about, summary, options, changes, copies, notes, upload_notes, batch.runs)
        write_class_page(outcome, self._answer, out)
        # Last, so that a run which fails on the way names its changes when it is repeated.
        log_changes((each for own in changes.values() for each in own), out / "changes.csv")
        with self._store.transaction():
            self._store.remember("points", {row.student: row.points for row in summary.rows})
        return outcome

    def _give_back(self, summary: Summary) -> list[str]:
        upload, gradebook, roster = self._out / "upload.csv", self._gradebook, self._roster
        notes, participants = [], {}
        if gradebook:
            made = gradebook.path.stat().st_mtime
            is_stale = upload.exists() and made < upload.stat().st_mtime
            rows = {row.student: row for row in summary.rows}
            marks = {person: rows[student] for person, student in roster.matched.items()}
            notes = [*gradebook.fill(marks, self.assignment.worth, upload), *roster.notes()]
            if is_stale:
                notes.insert(
                    0,
                    f"{gradebook.path.name} is from {datetime.fromtimestamp(made):%d %b, %H:%M}. "
                    "The upload would undo what has changed in the LMS since: export it again.",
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


def _contents(work: Work) -> int:
    return hash(frozenset((key, answer.source) for key, answer in work.answers.items()))
