"""Settles, before anything is run, who is in the class and which work and hand marks are theirs."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from nanocore.errors import NanocoreError
from nanocore.workbook.grading import earlier
from nanocore.workbook.grading.intake.answers import Chosen, Work, find_answers
from nanocore.workbook.grading.intake.files import loose_files
from nanocore.workbook.grading.intake.names import Names
from nanocore.workbook.grading.intake.students import Student, Submission
from nanocore.workbook.grading.lms.gradebook import Gradebook
from nanocore.workbook.grading.lms.roster import Roster
from nanocore.workbook.grading.marking.adjustments import EVERYBODY, Adjustment
from nanocore.workbook.grading.marking.assignment import Assignment
from nanocore.workbook.grading.marking.hand_marks import HandMark, HandMarks
from nanocore.workbook.grading.marking.store import Store
from nanocore.workbook.grading.options import FILE, Options, command
from nanocore.workbook.grading.reports.writing import from_record
from nanocore.workbook.grading.versions import Histories, History

FEW = 2  # So many students with new work are no sign of another assignment, even in a small class.


class Enrolment:
    """Call its steps in the order that they stand in, within one transaction of the store."""

    def __init__(
        self,
        out: Path,
        options: Options,
        assignment: Assignment,
        gradebook: Gradebook | None,
        store: Store,
    ) -> None:
        self.out, self._options, self._store = out, options, store
        self._assignment, self._gradebook = assignment, gradebook
        self._histories = histories = Histories(store, assignment.asked())
        self.hand_marks = HandMarks(store, assignment, earlier.upgrade(out, store, histories))
        self._earlier = {s: from_record(record) for s, record in store.recall("grade").items()}
        for student, grade in self._earlier.items():
            histories.setdefault(student, History(grade.student))
        # A row that is new in this run was written about the work that was here before it.
        self._before = {s: each.current.work for s, each in histories.items() if each.counts}
        self._gone: list[History] = []  # From the source that they were found in.
        self._used: set[Student] = set()  # Their work was chosen in this run, which ends a drop.
        self.notes: list[str] = []

    def decide(self, drop: Sequence[str], use: Sequence[tuple[str, int]]) -> None:
        """These come before new work, so a command that is repeated settles no later doubt."""
        names = Names(self._histories.students())
        for student in names.known(drop):
            self._histories[student].doubt = ""
        for name, number in use:
            history = self._histories[names.one(name)]
            history.use(number or history.counts)
            self._used.add(history.student)
        self.dropped = names.known(self._options.drop) - self._used

    def take_in(self, source: Path, found: Sequence[Submission]) -> tuple[bool, bool]:
        """Returns whether any work is new, and whether it looks like another assignment's."""
        histories, place = self._histories, str(source.resolve())
        assignment, wanted = self._assignment, self._assignment.wanted()
        namesakes = {student.name: student for student in histories.students()}
        size, is_new, unclear, moved_on = len(histories), False, 0, 0
        for each in found:
            student, work = each.student, find_answers(each.files(), wanted)
            # Moodle gives the same person another id in each assignment.
            same = student if student in histories else namesakes.get(student.name, student)
            known = histories.works(same)
            is_new |= (differs := not any(map(work.is_same_as, known)))
            if known and differs:
                moved_on += work.adds_to(known, assignment.not_asked())
                is_on_topic = same is student and work.attempts(assignment.asked())
                unclear += not is_on_topic or work.adds_to(known, assignment.not_only_asked())
            number = histories.take(student, place, work, each.order, student in self.dropped)
            if number != (history := histories[student]).counts and student not in self.dropped:
                self.notes.append(
                    f"{history.student.label} is graded on their later work, in "
                    f"{history.current.source}. To count that in {source} instead:"
                    + command(self.out, "--use", f"{history.student.label}={number}")
                )
        present = {each.student for each in found}
        absent = (history for student, history in histories.items() if student not in present)
        self._gone = [history for history in absent if history.current.source == place]
        # Where a file could answer either assignment, only the number of changes tells.
        most_are_unclear = unclear > max(FEW, size / 2, len(found) / 2)
        return is_new and size > 0, most_are_unclear or moved_on > size / 2

    def take_as(self, name: str, source: Path) -> None:
        everybody = Names(self._histories.students())
        roster = self._roster(set(self._histories) - self.dropped)
        if everybody.find(name) and not roster.has_work(name):
            student = everybody.one(name)  # They were dropped.
        elif self._gradebook or roster.has_work(name):
            student = roster.find(name, has_new_work=True)
        else:
            student = Student(source.stem, name) if name.isdigit() else Student(name)
        work = find_answers(loose_files(source), self._assignment.wanted())
        self._histories.give(student, str(source.resolve()), work)
        self._used.add(student)
        self._before[student] = self._histories[student].current.work

    def enrol(self, rows: Iterable[Adjustment]) -> Options:
        """Returns the options with each student under their label, which no newcomer can share."""
        histories, names = self._histories, Names(self._histories.students())
        try:
            self.dropped = set(map(names.one, self._options.drop)) - self._used
        except NanocoreError as error:
            raise NanocoreError(f"--drop, or `drop` in {self.out / FILE}: {error}") from None
        left_out = {student for student in self.dropped if not histories[student].doubt}
        self.roster = self._roster(set(histories) - left_out)
        self._read(rows, self._roster(left_out))
        self.students = sorted(self.roster.authors, key=lambda student: student.order)
        for student in self.students:
            author = self.roster.authors[student]
            for mark in self.hand_marks.of(student, author):
                is_first = not self._before or mark.whose == EVERYBODY
                work = self._before.get(author or student, self.work_id(student) if is_first else 0)
                mark.works.setdefault(mark.key(student), work)
        self.notes += [
            f"{each.student.label} is no longer in {each.current.source}, and counts until you "
            f"drop them:{command(self.out, '--drop', each.student.label)}"
            for each in self._gone
            if each.student not in left_out
        ]
        self.standing = {s: g for s, g in self._earlier.items() if not histories[s].counts}
        if count := len(self.standing.keys() - left_out):
            self.notes.append(
                f"{count} students have the marks of an earlier run, which did not keep their "
                "work. To regrade them, grade their submissions again."
            )
        drop = [student.label for student in histories.students() if student in self.dropped]
        match = {names.one(name).label: rows for name, rows in self._options.match.items()}
        return self._options.model_copy(update={"drop": drop, "match": match})

    def confirm(self, confirmed: Sequence[tuple[str, int]]) -> None:
        """Marks stand for the version that is named, and for no later one. This step saves all."""
        self.confirmed: dict[str, int] = self._store.setting("confirmed", {})
        for name, number in confirmed:
            for student in self.students if name == EVERYBODY else [Names(self.students).one(name)]:
                history = self.history(student)
                work = (history.version(number) if number else history.current).work
                self.confirmed[student.key] = work
                for mark in self.counted(student):
                    mark.works[mark.key(student)], mark.doubt = work, ""
        self._store.set("confirmed", self.confirmed)
        self.hand_marks.save()
        self._histories.save()

    def history(self, student: Student) -> History:
        """That of the work which they are graded on."""
        author = self.roster.authors[student]
        return self._histories[author] if author else History(student)

    def work_id(self, student: Student) -> int:
        return self.history(student).current.work

    def work(self, student: Student) -> Work:
        if id := self.work_id(student):
            return self._store.work(id)
        if all(mark.whose == EVERYBODY for mark in self.hand_marks.of(student, None)):
            return Work(refusal="Nothing was handed in.")  # A comment alone does not make a 0.
        return Work(sought=[each.key for each in self._assignment.wanted()])

    def answer(self, student: Student, key: str) -> Chosen | None:
        return self._store.work(self.work_id(student), key).answers.get(key)

    def outdated(self, student: Student) -> Iterator[HandMark]:
        """The marks that were given for an answer that has changed since."""
        now = self.work_id(student)
        for mark in self.counted(student):
            if (then := mark.works[mark.key(student)]) != now:
                keys = [each.key for each in self._assignment.question(mark.exercise).wanted()]
                if self._store.work(then).content(keys) != self._store.work(now).content(keys):
                    yield mark

    def counted(self, student: Student) -> Iterable[HandMark]:
        marks = self.hand_marks.of(student, self.roster.authors[student])
        return {mark.exercise: mark for mark in marks}.values()

    def _read(self, rows: Iterable[Adjustment], left_out: Roster) -> None:
        for row in rows:
            name, place = row.student, f"{self._options.adjust}, line {row.line}"
            try:
                if name == EVERYBODY:
                    self.hand_marks.add(row, None)
                elif left_out.has_work(name) and not self.roster.has_work(name):
                    self.notes.append(f"{place} is not used: {name} is dropped.")
                else:
                    self.hand_marks.add(row, self.roster.find(name))
            except NanocoreError as error:
                raise NanocoreError(f"{place}: {error}") from None

    def _roster(self, chosen: set[Student]) -> Roster:
        everybody = sorted(self._histories.students(), key=lambda student: student.order)
        names = Names(everybody)
        told = {names.one(name): rows for name, rows in self._options.match.items()}
        return Roster([s for s in everybody if s in chosen], self._gradebook, told, self.out)
