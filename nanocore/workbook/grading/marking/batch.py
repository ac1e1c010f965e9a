"""Runs whatever has not been run, and then gives each student's grade in turn.

Only a few answers and results are in memory at once, however large the class.
"""

import contextlib
import importlib
import os
import re
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace

from nanocore.errors import NanocoreError
from nanocore.workbook.course.checking.results import Result
from nanocore.workbook.grading.intake.answers import Chosen, find_answers
from nanocore.workbook.grading.intake.files import Refused
from nanocore.workbook.grading.intake.students import Student
from nanocore.workbook.grading.marking.assignment import Assignment, Question
from nanocore.workbook.grading.marking.marks import Grade, Mark, blank, from_runs
from nanocore.workbook.grading.marking.store import Store
from nanocore.workbook.grading.sandbox.confinement import Kernel
from nanocore.workbook.grading.sandbox.worker import Lost, Task, examine

# No exercise needs these, and forging a report usually does.
_PRYING = re.compile(
    rb"\b(_pytest|ctypes|nanocore\.workbook\.course|get_objects|get_referrers|_getframe|f_back"
    rb"|os\.write)\b"
)


@dataclass(frozen=True)
class Workers:
    executor: Executor
    count: int
    gaps: list[str]  # What a submission can do there that it should not.


@contextlib.contextmanager
def local_workers(count: int | None = None) -> Iterator[Workers]:
    usable = getattr(os, "sched_getaffinity", None)
    count = count or (len(usable(0)) if usable else os.cpu_count() or 1)
    executor = ThreadPoolExecutor(count)  # Each thread only waits for a process.
    try:
        yield Workers(executor, count, Kernel.probe().gaps())
    finally:
        executor.shutdown(cancel_futures=True)


@contextlib.contextmanager
def dask_workers(address: str) -> Iterator[Workers]:
    try:
        distributed = importlib.import_module("distributed")
    except ImportError:
        raise NanocoreError('--dask needs the extra: pip install ".[dask]"') from None
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise NanocoreError(f"No Dask scheduler answers at {address}: {error}") from None
    with client:
        try:
            kernels = set(client.run(Kernel.probe).values())
        except ImportError:
            raise NanocoreError("Install nanocore on every Dask worker.") from None
        if not kernels:
            raise NanocoreError(f"The Dask scheduler at {address} has no workers.")
        gaps = sorted({gap for kernel in kernels for gap in kernel.gaps()})
        yield Workers(client.get_executor(pure=False), sum(client.nthreads().values()), gaps)


class Batch:
    def __init__(self, assignment: Assignment, seed: int, store: Store, workers: Workers) -> None:
        self.assignment = assignment
        self.seed = seed
        self.gaps = workers.gaps
        self.runs = 0  # How many this batch has had to make.
        self._store = store
        self._workers = workers
        self._running: dict[Future[Result], str] = {}
        self._begun: list[tuple[Grade, list[list[str]]]] = []  # With each mark's runs, by key.

    def run(self, students: Iterable[Student]) -> None:
        for student in students:
            self._begun.append(self._begin(student))
        self._collect(leave=0)

    def grades(self) -> Iterator[Grade]:
        # Unconfined, an answer could read the hidden checks and print them in a visible one.
        terse = bool(self.gaps) and self.assignment.has_hidden
        for grade, keys in self._begun:
            marks = (
                from_runs(question, mark, [*map(self._store.get, runs)], terse) if runs else mark
                for question, mark, runs in zip(
                    self.assignment.questions, grade.marks, keys, strict=True
                )
            )
            yield replace(grade, marks=tuple(marks))

    def _begin(self, student: Student) -> tuple[Grade, list[list[str]]]:
        questions = self.assignment.questions
        grade = Grade(student.name, student.id, student.late, tuple(map(blank, questions)))
        try:
            answers = find_answers(student.files(), self.assignment.book)
        except Refused as refusal:
            return replace(grade, refusal=str(refusal)), [[] for _ in questions]
        begun = [self._start(question, answers.get(question.exercise)) for question in questions]
        return replace(grade, marks=tuple(mark for mark, _ in begun)), [keys for _, keys in begun]

    def _start(self, question: Question, answer: Chosen | None) -> tuple[Mark, list[str]]:
        mark, exercise = blank(question), question.exercise
        if answer is None:
            reason = f"{exercise.file.name} was not handed in."
            return replace(mark, status="missing", points=0, reason=reason), []
        if answer.rivals:
            reason = f"Either {' or '.join([answer.file, *answer.rivals])} could be meant."
            return replace(mark, reason=reason, concerns=(reason,)), []
        mark = replace(mark, file=answer.file)
        if exercise.is_untouched(answer.source):
            return replace(mark, status="todo", points=0, reason="Not attempted."), []
        concerns = [f"{answer.file} was graded, and {file} differs." for file in answer.passed_over]
        if prying := {*_PRYING.findall(answer.source)} - {*_PRYING.findall(exercise.scaffold())}:
            concerns.append(f"It uses {min(prying).decode()}, which could reach the checks.")
        tasks = question.tasks(answer.source, self.seed, self.assignment.limits)
        return replace(mark, concerns=tuple(concerns)), [self._submit(*each) for each in tasks]

    def _submit(self, key: str, task: Task) -> str:
        key += "-unconfined" if self.gaps else ""
        if key not in self._running.values() and not self._store.is_settled(key):
            self._running[self._workers.executor.submit(examine, task)] = key
            self._collect(leave=2 * self._workers.count)
        return key

    def _collect(self, leave: int) -> None:
        while len(self._running) > leave:
            for future in wait(self._running, return_when=FIRST_COMPLETED).done:
                key = self._running.pop(future)
                self.runs += 1
                match future.exception():
                    case None:
                        self._store.put(key, future.result())
                    case Lost():
                        pass  # With no result, the mark says so.
                    case error:
                        raise NanocoreError(f"Grading stopped, and can be resumed: {error}")
