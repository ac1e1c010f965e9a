"""Runs whatever has not been run, and then gives each student's grade.

Only a few answers and results are in memory at once, however large the class.
"""

import re
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace

from nanocore.errors import NanocoreError
from nanocore.workbook.course.checking.results import Result
from nanocore.workbook.grading.intake.answers import Work
from nanocore.workbook.grading.intake.students import Student
from nanocore.workbook.grading.marking.assignment import Assignment, Question
from nanocore.workbook.grading.marking.data import DataQuestion
from nanocore.workbook.grading.marking.marks import Grade, Mark
from nanocore.workbook.grading.marking.store import Store
from nanocore.workbook.grading.marking.verdicts import from_runs
from nanocore.workbook.grading.sandbox.pools import Workers
from nanocore.workbook.grading.sandbox.worker import Lost, Task, examine

# No exercise needs these, and forging a report usually does.
_PRYING = re.compile(
    rb"\b(_pytest|ctypes|nanocore\.workbook\.course|get_objects|get_referrers|_getframe|f_back"
    rb"|os\.write)\b"
)
NOT_SOUGHT = "It was not asked for when their work was read. Grade their submission again."


class Batch:
    def __init__(self, assignment: Assignment, seed: int, store: Store, workers: Workers) -> None:
        self.assignment, self.seed, self._store, self._workers = assignment, seed, store, workers
        self.runs = 0  # How many this batch has had to make.
        self._running: dict[Future[Result], tuple[str, Task]] = {}
        self._tries = Counter[str]()
        self._begun: dict[Student, tuple[Grade, list[list[str]]]] = {}  # With each mark's runs.

    def run(self, works: Iterable[tuple[Student, Work]]) -> None:
        for student, work in works:
            begun = [self._begin(question, student, work) for question in self.assignment.questions]
            grade = Grade(student, tuple(m for m, _ in begun), work.refusal, work.unread)
            self._begun[student] = grade, [keys for _, keys in begun]
        self._collect(leave=0)

    def grade(self, student: Student, reveal: bool = False) -> Grade:
        # Unconfined, an answer could read the hidden checks and print them in a visible one.
        has_hidden = any(question.hidden for question in self.assignment.exercises)
        terse = bool(self._workers.gaps) and has_hidden and not reveal
        (grade, keys), marks = self._begun[student], []
        for question, mark, runs in zip(self.assignment.questions, grade.marks, keys, strict=True):
            if runs and isinstance(question, Question):
                mark = from_runs(question, mark, [*map(self._store.get, runs)], terse)
            marks.append(mark)
        return replace(grade, marks=tuple(marks))

    def start(self, question: Question, source: bytes) -> str:
        """Run only the hidden checks, for no mark. Returns the key to the result."""
        *_, run = question.tasks(source, self.seed, self.assignment.limits)
        return self._submit(*run)

    def result(self, key: str) -> Result | None:
        self._collect(leave=0)
        return self._store.get(key)

    def _begin(
        self, question: Question | DataQuestion, student: Student, work: Work
    ) -> tuple[Mark, list[str]]:
        if isinstance(question, DataQuestion):
            work = replace(work, answers=question.choose(student, work.answers))
        mark, is_attempt = _handed_in(question, work)
        if not is_attempt:
            return mark, []
        if isinstance(question, DataQuestion):
            return question.mark(mark, student, work.answers), []
        source = work.answers[question.id].source
        if prying := {*_PRYING.findall(source)} - {*_PRYING.findall(question.exercise.scaffold())}:
            concern = f"It uses {min(prying).decode()}, which could reach the checks."
            mark = replace(mark, concerns=(*mark.concerns, concern))
        tasks = question.tasks(source, self.seed, self.assignment.limits)
        return mark, [self._submit(*each) for each in tasks]

    def _submit(self, key: str, task: Task) -> str:
        key += "-unconfined" if self._workers.gaps else ""
        if key not in self._tries and not self._store.is_settled(key):
            self._try(key, task)
            self._collect(leave=2 * self._workers.count)
        return key

    def _try(self, key: str, task: Task) -> None:
        self._tries[key] += 1
        self._running[self._workers.executor.submit(examine, task)] = key, task

    def _collect(self, leave: int) -> None:
        while len(self._running) > leave:
            for future in wait(self._running, return_when=FIRST_COMPLETED).done:
                key, task = self._running.pop(future)
                self.runs += 1
                if not (error := future.exception()):
                    self._store.put(key, future.result())
                elif not isinstance(error, Lost):  # With no result, the mark says so.
                    raise NanocoreError(f"Grading stopped, and can be resumed: {error}")
                if (error or future.result().ending == "interrupted") and self._tries[key] < 2:
                    self._try(key, task)


def _handed_in(question: Question | DataQuestion, work: Work) -> tuple[Mark, bool]:
    """What the files alone say of a mark, and whether there is an attempt to judge."""
    mark = Mark(question.id, question.title, "not graded", None, question.worth)
    if not (wanted := question.wanted()):
        return mark, not work.refusal
    first, answer = wanted[0], work.answers.get(wanted[0].key)
    found = [work.answers[each.key] for each in wanted if each.key in work.answers]
    if work.refusal:
        return mark, False
    if first.key not in work.sought:
        return replace(mark, concerns=(NOT_SOUGHT,)), False
    if answer is None or first.is_untouched(answer.source):
        if not work.is_whole:
            return replace(mark, reason="It may be in what could not be read."), False
        near = work.misnamed.get(first.key)
        concerns = (f"{near} was not graded, because of its name.",) if near else ()
        mark = replace(mark, points=0, concerns=concerns)
        if answer:
            return replace(mark, status="todo", reason="Not attempted.", file=answer.file), False
        reason = f"{first.stems[0]}{first.suffixes[0]} was not handed in."
        return replace(mark, status="missing", reason=reason), False
    if unsure := next((each for each in found if each.rivals), None):
        reason = f"Either {' or '.join([unsure.file, *unsure.rivals])} could be meant."
        return replace(mark, reason=reason, concerns=(reason,)), False
    others = (f"{a.file} was graded, and {file} differs." for a in found for file in a.passed_over)
    return replace(mark, file=answer.file, concerns=tuple(others)), True
