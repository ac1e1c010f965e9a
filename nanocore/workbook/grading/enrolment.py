"""Settles, before anything is run, who is in the class and which work and hand marks are theirs."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from nanocore.errors import NanocoreError
from nanocore.workbook.grading import earlier
from nanocore.workbook.grading.advice import Advice
from nanocore.workbook.grading.intake.answers import Chosen, Work, find_answers
from nanocore.workbook.grading.intake.names import Names
from nanocore.workbook.grading.intake.students import Student, Submission
from nanocore.workbook.grading.lms.gradebook import Gradebook
from nanocore.workbook.grading.lms.roster import Roster
from nanocore.workbook.grading.marking.adjustments import Adjustment, Adjustments
from nanocore.workbook.grading.marking.assignment import Assignment
from nanocore.workbook.grading.marking.hand_marks import EVERYBODY, HandMark, HandMarks
from nanocore.workbook.grading.marking.store import Store
from nanocore.workbook.grading.options import FILE, Options
from nanocore.workbook.grading.reports.writing import from_record
from nanocore.workbook.grading.versions import Histories


class Enrolment:
    """Call its steps in the order that they stand in, within one transaction of the store."""

    def __init__(
        self,
        out: Path,
        saved: Options,
        assignment: Assignment,
        gradebook: Gradebook | None,
        store: Store,
    ) -> None:
        self._assignment, self._gradebook = assignment, gradebook
        self._store, self.advice = store, Advice(out)
        self.histories = Histories(store)
        self._is_upgraded = earlier.upgrade(out, saved, store, self.histories)
        self._earlier = {s: from_record(record) for s, record in store.recall("grade").items()}
        self.dropped = set(self._known(saved.drop))
        # A row that is new in this run was written about the work that was here before it.
        self._before = {student: self.histories.work_id(student) for student in self.histories}
        self._gone: set[Student] = set()  # From the source that they were found in.
        self._used: set[Student] = set()  # Their work was chosen in this run, which ends a drop.
        self.notes: list[str] = []

    def decide(self, drop: Sequence[str], use: Sequence[tuple[str, int]]) -> None:
        """These come before new work, so a command that is repeated settles no later doubt."""
        for student in self._known(drop):
            self.dropped.add(student)
            if student in self.histories:
                self.histories[student].doubt = ""
        for name, number in use:
            student = Names(self.histories.students()).one(name)
            self.histories[student].use(number or self.histories[student].counts)
            self._bring_back(student)

    def take_in(self, source: Path, found: Sequence[Submission]) -> tuple[bool, bool]:
        """Returns whether any work is new, and whether it looks like another assignment's."""
        histories, place, wanted = self.histories, str(source.resolve()), self._assignment.wanted()
        namesakes = {student.name: student for student in histories.students()}
        class_size, is_new, moved_on = len(histories), False, 0
        for each in found:
            student, work = each.student, find_answers(each.files(), wanted)
            # Moodle gives the same person another id in each assignment.
            known = student if student in histories else namesakes.get(student.name)
            known_works = list(histories.works(known)) if known else []
            if not any(map(work.is_same_as, known_works)):
                is_new = True
                moved_on += bool(known_works) and self._has_moved_on(work, known_works)
            number = histories.take(student, place, work, each.order, student in self.dropped)
            history = histories[student]
            if number != history.counts and student not in self.dropped:
                self.notes.append(
                    f"{history.student.label} is graded on their later work, in "
                    f"{history.current.source}. To count that in {source} instead:"
                    + self.advice.run("--use", f"{history.student.label}={number}")
                )
        present = {each.student for each in found}
        self._gone = {s for s, h in histories.items() if h.current.source == place} - present
        return is_new and bool(class_size or self._earlier), 2 * moved_on > class_size

    def _has_moved_on(self, work: Work, known: Sequence[Work]) -> bool:
        """Whether it has new work on an exercise that is no part of this assignment."""
        ours = {question.exercise.file for question in self._assignment.exercises}
        others = [each for each in self._assignment.book.exercises if each.file not in ours]

        def attempted(work: Work) -> set[bytes]:
            answers = ((each, work.answers.get(each.id)) for each in others)
            return {it.source for each, it in answers if it and not each.is_untouched(it.source)}

        return bool(attempted(work).difference(*map(attempted, known)))

    def take_as(self, name: str, source: Path, submission: Submission, options: Options) -> None:
        """The instructor has said whose work this is, so it counts."""
        everybody = self._everybody()
        roster = self._roster([s for s in everybody if s not in self.dropped], options)
        if Names(everybody).find(name) and not roster.has_work(name):
            student = Names(everybody).one(name)  # They were dropped.
        elif self._gradebook or roster.has_work(name):
            student = roster.find(name, has_new_work=True)
        else:
            student = Student(submission.student.name, name) if name.isdigit() else Student(name)
        work = find_answers(submission.files(), self._assignment.wanted())
        history, number = self.histories.keep(student, str(source.resolve()), work, is_loose=True)
        history.use(number)
        self._bring_back(student)
        self._before[student] = self.histories.work_id(student)

    def enrol(self, options: Options, rows: Iterable[Adjustment]) -> Options:
        """Returns the options with each student under their label, which no newcomer can share."""
        everybody = self._everybody()
        try:
            dropped = set(map(Names(everybody).one, options.drop)) - self._used
        except NanocoreError as error:
            raise NanocoreError(f"--drop, or `drop` in {self.advice.out / FILE}: {error}") from None
        self.dropped = dropped
        left_out = {s for s in dropped if not self.doubt(s)}
        kept = sorted((s for s in everybody if s not in left_out), key=lambda s: s.order)
        self.standing = {s: self._earlier[s] for s in kept if s not in self.histories}
        self.roster = self._roster(kept, options)
        self._left_out = self._roster([s for s in everybody if s in left_out], options)
        # Before this release, a row's points were read on the scale of the last run.
        written = {} if self._is_upgraded else options.by_hand
        self._hand_marks = HandMarks(self._store, self._assignment, written)
        self.adjustments = Adjustments(options.adjust, rows, self._find, self._hand_marks)
        self.students = sorted(self.roster.authors, key=lambda student: student.order)
        for student in self.students:
            self._note_what_was_marked(student)
        self.notes += self._remarks(kept, options)
        labels = [student.label for student in everybody if student in dropped]
        match = {student.label: rows for student, rows in self._told(options).items()}
        return options.model_copy(update={"drop": labels, "match": match})

    def confirm(self, confirmed: Sequence[tuple[str, int]]) -> None:
        """Marks stand for the version that is named, and for no later one. This step saves all."""
        self.confirmed: dict[str, int] = self._store.setting("confirmed", {})
        for name, number in confirmed:
            for student in self.students if name == EVERYBODY else [Names(self.students).one(name)]:
                work = self.work_id(student)
                author = self.roster.authors[student]
                if number and author and author in self.histories:
                    work = self.histories[author].version(number).work
                self.confirmed[student.key] = work
                for _, mark in self._hand_marks_of(student):
                    mark.give_for(student, work)
        self._store.set("confirmed", self.confirmed)
        self._hand_marks.save()
        self.histories.save()

    def work_id(self, student: Student) -> int:
        return self.histories.work_id(self.roster.authors[student])

    def work(self, student: Student) -> Work:
        if id := self.work_id(student):
            return self._store.work(id)
        if not self.adjustments.gives_points(student):  # A comment alone does not make a 0.
            return Work(refusal="Nothing was handed in.")
        return Work(sought=[each.key for each in self._assignment.wanted()])

    def answer(self, student: Student, key: str) -> Chosen | None:
        return self._store.answer(self.work_id(student), key)

    def doubt(self, author: Student | None) -> str:
        """Why it is not known which version of their work counts."""
        return self.histories[author].doubt if author and author in self.histories else ""

    def outdated(self, student: Student) -> Iterator[Adjustment]:
        """The rows whose marks were given for an answer that has changed since."""
        now = self.work_id(student)
        for row, mark in self._hand_marks_of(student):
            if (then := mark.given_for(student, now)) != now:
                keys = [each.key for each in self._assignment.question(row.exercise).wanted()]
                if self._store.work(then).content(keys) != self._store.work(now).content(keys):
                    yield row

    def _hand_marks_of(self, student: Student) -> Iterable[tuple[Adjustment, HandMark]]:
        marks = self.adjustments.marks(student, self.roster.authors[student])
        return {row.exercise: (row, mark) for row, mark in marks}.values()

    def _note_what_was_marked(self, student: Student) -> None:
        author = self.roster.authors[student]
        for row, mark in self.adjustments.marks(student, author):
            is_first = not self._before or row.student == EVERYBODY
            unseen = self.work_id(student) if is_first else 0
            mark.given_for(student, self._before.get(author or student, unseen))

    def _remarks(self, kept: Sequence[Student], options: Options) -> Iterator[str]:
        for student in (each for each in kept if each in self._gone):
            yield (
                f"{student.label} is no longer in {self.histories[student].current.source}, and "
                f"counts until you drop them:{self.advice.run('--drop', student.label)}"
            )
        for row in self.adjustments.unused:
            yield f"{options.adjust}, line {row.line} is not used: {row.student} is dropped."
        if self.standing:
            yield (
                f"{len(self.standing)} students have the marks of an earlier run, which did not "
                "keep their work. To regrade them, grade their submissions again."
            )

    def _everybody(self) -> list[Student]:
        standing = (grade.student for s, grade in self._earlier.items() if s not in self.histories)
        return [*self.histories.students(), *standing]

    def _known(self, names: Sequence[str]) -> Iterator[Student]:
        """A name may be that of somebody whose work is still to be taken in."""
        known = Names(self._everybody() if names else ())
        return (student for each in map(known.find, names) if len(each) == 1 for student in each)

    def _bring_back(self, student: Student) -> None:
        self.dropped.discard(student)
        self._used.add(student)

    def _told(self, options: Options) -> dict[Student, list[str]]:
        names = Names(self._everybody() if options.match else ())
        return {names.one(name): rows for name, rows in options.match.items()}

    def _roster(self, students: Sequence[Student], options: Options) -> Roster:
        return Roster(students, self._gradebook, self._told(options), self.advice)

    def _find(self, name: str) -> Student | None:
        if self._left_out.has_work(name) and not self.roster.has_work(name):
            return None
        return self.roster.find(name)
