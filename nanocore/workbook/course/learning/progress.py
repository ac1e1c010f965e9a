"""Checks the answers in a workbook."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from nanocore.errors import NanocoreError
from nanocore.workbook.course.checking.job import Job
from nanocore.workbook.course.checking.process import run, run_all
from nanocore.workbook.course.checking.results import Result
from nanocore.workbook.course.checking.tally import skipped
from nanocore.workbook.course.exercise import Exercise
from nanocore.workbook.course.workbook import Workbook


def check_one(
    book: Workbook,
    exercise: Exercise,
    folder: Path | None = None,
    *,
    seed: int = 0,
    only: str | None = None,
    case: int | None = None,
    pdb: bool = False,
    hidden: Path | None = None,
) -> Result:
    path = book.answer_file(exercise, folder)
    if not path.is_file():
        advice = "" if folder else f" `nanocore reset {exercise.number}` writes a new one."
        raise NanocoreError(f"{path} is missing.{advice}")
    extra = _hidden_checks(book, exercise, hidden)
    job = Job(exercise, path.read_bytes(), seed, extra, path=path, only=only, case=case)
    if pdb:
        from nanocore.workbook.course.checking.debugging import debug

        return debug(job)
    return run(job)


def _hidden_checks(book: Workbook, exercise: Exercise, folder: Path | None) -> tuple[Path, ...]:
    found = book.hidden_checks(folder).get(exercise) if folder else None
    return (found.resolve(),) if found else ()


def check_all(
    book: Workbook, folder: Path | None = None, *, seed: int = 0, hidden: Path | None = None
) -> list[Result]:
    """A result for every exercise, in the lessons' order. Those not begun are not run."""
    jobs = []
    for exercise in book.in_lesson_order():
        path = book.answer_file(exercise, folder)
        source = path.read_bytes() if path.is_file() else exercise.scaffold()
        jobs.append(Job(exercise, source, seed, _hidden_checks(book, exercise, hidden), path=path))
    if folder and not any(Path(job.filename).is_file() for job in jobs):
        raise NanocoreError(f"{folder} holds no answers. They go in NN_name/name.py.")
    attempted = [job for job in jobs if not job.exercise.is_untouched(job.source)]
    ran = {result.id: result for result in run_all(attempted)}
    results: list[Result] = []
    for job in jobs:
        result = ran.get(job.exercise.id) or skipped(job)
        # Work on one stage changes the file of all, so a later one shows by its points that it
        # is begun, once the learner has come that far.
        is_later_stage = result.status == "failed" and book.earlier_stages(job.exercise)
        if (
            is_later_stage
            and result.is_verdict
            and (not result.points or results[-1].status == "todo")
        ):
            result = replace(result, status="todo")
        results.append(result)
    return results


def check_stages(book: Workbook, exercise: Exercise) -> Iterator[Result]:
    """Check each exercise that is answered in this one's file, up to the first that fails."""
    for stage in book.stages(exercise):
        yield (result := check_one(book, stage))
        if result.status != "passed":
            return


def current(results: Sequence[Result]) -> Result | None:
    """What the learner is working on: the failing answer saved last, or the first not begun."""
    if failing := [result for result in results if result.status == "failed"]:
        return max(failing, key=lambda result: Path(result.file).stat().st_mtime)
    return next((result for result in results if result.status == "todo"), None)
