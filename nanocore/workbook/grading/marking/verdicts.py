"""Turns runs into a mark, and decides what the student is told and what only the instructor is."""

import re
from collections.abc import Sequence
from dataclasses import replace

from nanocore.workbook.course.checking.results import CheckResult, Result
from nanocore.workbook.grading.marking.assignment import Question
from nanocore.workbook.grading.marking.marks import Mark

CONFINED = (
    "Grading is confined: your code can open no socket, read only Python and its exercise, "
    "and write only in the current folder."
)
_DENIED = re.compile(r"PermissionError|Permission denied|Operation not permitted")


def from_runs(question: Question, begun: Mark, runs: Sequence[Result | None], terse: bool) -> Mark:
    """The visible run comes first. With `terse`, no text from the answer's process is kept."""
    results = [run for run in runs if run and run.is_verdict]
    if len(results) < len(runs):
        cause = _no_verdict(next(run for run in runs if run not in results))
        reason = "The checks could not run, so there is no mark yet."
        return replace(begun, reason=reason, concerns=(*begun.concerns, cause))
    tampering = [_last_words(run) for run in results if run.ending == "tampered"]
    checks = tuple(_checks(question, results, forfeit=bool(tampering), terse=terse))
    share = sum(check.points for check in checks) / sum(check.max_points for check in checks)
    mark = replace(
        begun,
        status="passed" if all(check.status == "passed" for check in checks) else "failed",
        points=round(share * question.worth, 2),
        concerns=(*(text.replace("Your", "Their", 1) for text in tampering[:1]), *begun.concerns),
        ending="tampered" if tampering else results[0].ending,
        checks=checks,
    )
    return replace(mark, reason=_reason(mark, "" if terse else _last_words(results[0])))


def _reason(mark: Mark, last_words: str) -> str:
    failed = [check for check in mark.visible if check.status != "passed"]
    if mark.ending == "tampered":
        return "Your code changed the checks or what they rely on, so it earns nothing."
    if not failed:
        return "" if mark.status == "passed" else "Not all of the hidden checks passed."
    reason = f"{len(failed)} of {len(mark.visible)} checks did not pass."
    if mark.ending != "finished" and last_words:
        reason = last_words
    was_denied = any(_DENIED.search(check.failure.message) for check in failed if check.failure)
    return f"{reason} {CONFINED}" if was_denied else reason


def _no_verdict(run: Result | None) -> str:
    if run is None:
        return "The process that ran the checks gave no result, twice."
    for check in run.checks:
        if check.status == "broken" and check.failure:
            return f"{check.name}: {_first_line(check.failure.message)}"
    return _last_words(run)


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
    return _first_line(messages[-1]) if messages else "The checks stopped early."


def _first_line(message: str) -> str:
    return message.partition("\n")[0][:300]
