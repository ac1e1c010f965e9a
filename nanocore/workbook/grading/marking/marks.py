"""Turns runs into marks, and decides what the student is told and what only the instructor is."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from nanocore.workbook.course.checking.results import CheckResult, Ending, Result
from nanocore.workbook.grading.marking.assignment import Question


@dataclass(frozen=True)
class Mark:
    """One student's mark for one exercise. `points` is None if it could not be graded."""

    id: str
    title: str
    status: Literal["passed", "failed", "todo", "missing", "not graded"]
    points: float | None
    max_points: float
    reason: str = ""  # For the student, so never from a hidden check.
    concerns: tuple[str, ...] = ()  # For the instructor.
    file: str = ""
    ending: Ending = "skipped"  # Of the visible checks.
    checks: tuple[CheckResult, ...] = ()

    @property
    def number(self) -> str:
        return self.id.partition("_")[0]

    @property
    def visible(self) -> list[CheckResult]:
        return [check for check in self.checks if not check.hidden]

    @property
    def hidden_points(self) -> tuple[int, int]:
        """All that a student learns of the hidden checks: points earned, and points on offer."""
        hidden = [check for check in self.checks if check.hidden]
        return sum(check.points for check in hidden), sum(check.max_points for check in hidden)


@dataclass(frozen=True)
class Grade:
    student: str
    id: str
    late: bool
    marks: tuple[Mark, ...]
    refusal: str = ""  # Why none of the submission could be read.

    @property
    def total(self) -> float | None:
        points = [mark.points for mark in self.marks if mark.points is not None]
        return round(sum(points), 2) if points else None

    @property
    def status(self) -> str:
        if self.total is None:
            return "not graded"
        if any(mark.points is None for mark in self.marks):
            return "partly graded"
        return "review" if self.concerns else "graded"

    @property
    def concerns(self) -> list[str]:
        each = [f"{mark.number}: {text}" for mark in self.marks for text in mark.concerns]
        return [self.refusal] if self.refusal else each

    @property
    def reasons(self) -> list[str]:
        """Where points went, in a few words for each exercise."""
        failed = (mark for mark in self.marks if mark.status == "failed" and not mark.concerns)
        reasons = [*self.concerns, *(f"{mark.number}: {mark.reason}" for mark in failed)]
        for status, words in (("todo", "Not attempted"), ("missing", "Not handed in")):
            if numbers := [mark.number for mark in self.marks if mark.status == status]:
                reasons.append(f"{words}: {', '.join(numbers)}.")
        return reasons


def figure(points: float | None) -> str:
    """Points as people write them, and nothing for no mark."""
    return "" if points is None else f"{points:.2f}".rstrip("0").rstrip(".")


def blank(question: Question) -> Mark:
    exercise = question.exercise
    return Mark(exercise.id, exercise.title, "not graded", None, question.worth)


def from_runs(question: Question, begun: Mark, runs: Sequence[Result | None], terse: bool) -> Mark:
    """The visible run comes first. With `terse`, no text from the answer's process is kept."""
    results = [run for run in runs if run]
    broken = [_last_words(run) for run in results if run.ending == "broken"]
    if broken or len(results) < len(runs):
        cause = broken[0] if broken else "The process that ran the checks gave no result."
        reason = "The checks could not run."
        return replace(begun, reason=reason, concerns=(*begun.concerns, cause))
    tampering = [_last_words(run) for run in results if run.ending == "tampered"]
    checks = tuple(_checks(question, results, forfeit=bool(tampering), terse=terse))
    share = sum(check.points for check in checks) / sum(check.max_points for check in checks)
    failed = [check for check in checks if check.status != "passed"]
    if tampering:
        reason = "Your code changed the checks or what they rely on, so it earns nothing."
    elif results[0].ending != "finished" and not terse:
        reason = _last_words(results[0])
    else:
        reason = f"{len(failed)} of {len(checks)} checks did not pass." if failed else ""
    return replace(
        begun,
        status="failed" if failed else "passed",
        points=share * question.worth,
        reason=reason,
        concerns=(*(text.replace("Your", "Their", 1) for text in tampering[:1]), *begun.concerns),
        ending=results[0].ending,
        checks=checks,
    )


def _checks(
    question: Question, results: list[Result], *, forfeit: bool, terse: bool
) -> list[CheckResult]:
    """Verdicts come from the runs, and points from the checks as they are now."""
    ran = {check.name: check for result in results for check in result.checks}
    checks = []
    for check in question.checks:
        result, hidden = ran[check.name], question.is_hidden(check)
        status = "failed" if forfeit and result.status == "passed" else result.status
        points = check.points if status == "passed" else 0
        failure = None if terse and not hidden else result.failure
        checks.append(
            CheckResult(check.name, check.rule, status, points, check.points, hidden, failure)
        )
    return checks


def _last_words(result: Result) -> str:
    """Why a run ended early."""
    messages = [check.failure.message for check in result.checks if check.failure]
    return messages[-1].partition("\n")[0][:300] if messages else "The checks stopped early."
