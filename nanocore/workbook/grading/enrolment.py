"""Settles, before anything is run, who is in the class and which work and hand marks are theirs."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from nanocore.errors import NanocoreError
from nanocore.workbook.grading import earlier
from nanocore.workbook.grading.intake.answers import Chosen, Work, find_answers
from nanocore.workbook.grading.intake.files import loose_files
from nanocore.workbook.grading.intake.names import Names
from nanocore.workbook.grading.intake.students import Student, Submission
from nanocore.workbook.grading.lms.roster import Roster
from nanocore.workbook.grading.marking.adjustments import EVERYBODY
from nanocore.workbook.grading.marking.hand_marks import HandMark, HandMarks
from nanocore.workbook.grading.marking.store import Store
from nanocore.workbook.grading.options import FILE, command
from nanocore.workbook.grading.plan import Plan
from nanocore.workbook.grading.reports.pages import name_pages
from nanocore.workbook.grading.reports.writing import from_record
from nanocore.workbook.grading.versions import Histories, History

FEW = 2  # So many students with new work are no sign of another assignment, even in a small class.


class Enrolment:
    """Make it within one transaction of the store, as any step may find a mistake."""

    def __init__(self, plan: Plan, store: Store, found: Sequence[Submission]) -> None:
        self.plan, self._store = plan, store
        self._histories = histories = Histories(store, plan.assignment.asked())
        is_upgraded = earlier.upgrade(plan.out, store, histories)
        self.hand_marks = HandMarks(store, plan.assignment, is_upgraded)
        self._earlier = {s: from_record(record) for s, record in store.recall("grade").items()}
        for student, grade in self._earlier.items():
            histories.setdefault(student, History(grade.student))
        # A row that is new in this run was written about the work that was here before it.
        self._before = {s: each.current.work for s, each in histories.items() if each.counts}
        self._gone: list[History] = []  # From the source that they were found in.
        self._used: set[Student] = set()  # Their work was chosen in this run, which ends a drop.
        self.notes: list[str] = []
        self._keep_the_column()
        self._decide()
        if plan.source and plan.whose:
            self._take_as(plan.whose, plan.source)
        elif plan.source:
            self._take_in(plan.source, found)
        self._enrol()
        self._confirm()
        self.pages = name_pages(self.students, store)
        self.hand_marks.save()
        histories.save()

    def _keep_the_column(self) -> None:
        plan, store = self.plan, self._store
        if gradebook := plan.gradebook:
            known = store.setting("column") or earlier.column_of(plan.out, plan.saved)
            if known and set(known).isdisjoint(gradebook.column_ids):
                title = f"{gradebook.column_title!r} of {gradebook.path}"
                plan.refuse(f"{title} is not the column that it filled before")
            store.set("column", gradebook.column_ids)
            if plan.same_assignment or not store.setting("column's exercises"):
                store.set("column's exercises", plan.options.only)
        self.column_is_for: list[str] = store.setting("column's exercises")

    def _decide(self) -> None:
        """--drop and --use come before new work, so that repeating one settles no later doubt."""
        names = Names(self._histories.students())
        for student in names.known(self.plan.given.drop):
            self._histories[student].doubt = ""
        for name, number in self.plan.use:
            history = self._histories[names.one(name)]
            history.use(number or history.counts)
            self._used.add(history.student)
        self.dropped = names.known(self.plan.options.drop) - self._used

    def _take_in(self, source: Path, found: Sequence[Submission]) -> None:
        histories, place = self._histories, str(source.resolve())
        assignment, wanted = self.plan.assignment, self.plan.assignment.wanted()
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
                    + command(self.plan.out, "--use", f"{history.student.label}={number}")
                )
        present = {each.student for each in found}
        absent = (history for student, history in histories.items() if student not in present)
        self._gone = [history for history in absent if history.current.source == place]
        if is_new and size and self.plan.asks_for_other_exercises():
            self.plan.refuse("these options have other exercises, and the work is new too")
        # Where a file could answer either assignment, only the number of changes tells.
        if moved_on > size / 2 or unclear > max(FEW, size / 2, len(found) / 2):
            self.plan.refuse(f"most of the class has new work in {source}")

    def _take_as(self, name: str, source: Path) -> None:
        everybody = Names(self._histories.students())
        roster = self._roster(set(self._histories) - self.dropped)
        if everybody.find(name) and not roster.has_work(name):
            student = everybody.one(name)  # They were dropped.
        elif self.plan.gradebook or roster.has_work(name):
            student = roster.find(name, has_new_work=True)
        else:
            student = Student(source.stem, name) if name.isdigit() else Student(name)
        work = find_answers(loose_files(source), self.plan.assignment.wanted())
        self._histories.give(student, str(source.resolve()), work)
        self._used.add(student)
        self._before[student] = self._histories[student].current.work

    def _enrol(self) -> None:
        histories, names = self._histories, Names(self._histories.students())
        try:
            self.dropped = set(map(names.one, self.plan.options.drop)) - self._used
        except NanocoreError as error:
            raise NanocoreError(f"--drop, or `drop` in {self.plan.out / FILE}: {error}") from None
        left_out = {student for student in self.dropped if not histories[student].doubt}
        self.roster = self._roster(set(histories) - left_out)
        self._read_adjustments(self._roster(left_out))
        self.students = sorted(self.roster.authors, key=lambda student: student.order)
        for student in self.students:
            author = self.roster.authors[student]
            for mark in self.hand_marks.of(student, author):
                is_first = not self._before or mark.whose == EVERYBODY
                work = self._before.get(author or student, self.work_id(student) if is_first else 0)
                mark.works.setdefault(mark.key(student), work)
        self.notes += [
            f"{each.student.label} is no longer in {each.current.source}, and counts until you "
            f"drop them:{command(self.plan.out, '--drop', each.student.label)}"
            for each in self._gone
            if each.student not in left_out
        ]
        self.standing = {s: g for s, g in self._earlier.items() if not histories[s].counts}
        if count := len(self.standing.keys() - left_out):
            self.notes.append(
                f"{count} students have the marks of an earlier run, which did not keep their "
                "work. To regrade them, grade their submissions again."
            )
        # Each student is saved under their label, which no newcomer can share.
        drop = [student.label for student in histories.students() if student in self.dropped]
        match = {names.one(name).label: rows for name, rows in self.plan.options.match.items()}
        self.options = self.plan.options.model_copy(update={"drop": drop, "match": match})

    def _confirm(self) -> None:
        """Marks stand for the version that is named, and for no later one."""
        self.confirmed: dict[str, int] = self._store.setting("confirmed", {})
        for name, number in self.plan.confirm:
            for student in self.students if name == EVERYBODY else [Names(self.students).one(name)]:
                history = self.history(student)
                work = (history.version(number) if number else history.current).work
                self.confirmed[student.key] = work
                for mark in self.counted(student):
                    mark.works[mark.key(student)], mark.doubt = work, ""
        self._store.set("confirmed", self.confirmed)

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
        return Work(sought=[each.key for each in self.plan.assignment.wanted()])

    def answer(self, student: Student, key: str) -> Chosen | None:
        return self._store.work(self.work_id(student), key).answers.get(key)

    def outdated(self, student: Student) -> Iterator[HandMark]:
        """The marks that were given for an answer that has changed since."""
        now = self.work_id(student)
        for mark in self.counted(student):
            if (then := mark.works[mark.key(student)]) != now:
                keys = [each.key for each in self.plan.assignment.question(mark.exercise).wanted()]
                if self._store.work(then).content(keys) != self._store.work(now).content(keys):
                    yield mark

    def counted(self, student: Student) -> Iterable[HandMark]:
        marks = self.hand_marks.of(student, self.roster.authors[student])
        return {mark.exercise: mark for mark in marks}.values()

    def _read_adjustments(self, left_out: Roster) -> None:
        for row in self.plan.rows:
            name, place = row.student, f"{self.plan.options.adjust}, line {row.line}"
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
        told = {names.one(name): rows for name, rows in self.plan.options.match.items()}
        students = [student for student in everybody if student in chosen]
        return Roster(students, self.plan.gradebook, told, self.plan.out)
