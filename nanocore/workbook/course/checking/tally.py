"""Turns the steps that a checking process reported into marks."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, get_args

from nanocore.workbook.browser import IN_BROWSER
from nanocore.workbook.course.checking.job import Job
from nanocore.workbook.course.checking.results import CheckResult, Ending, Failure, Result
from nanocore.workbook.course.exercise import Check

_SILENCE: tuple[Ending, Failure] = ("broken", Failure("The checks stopped early."))


def tally(
    job: Job, steps: Iterable[dict[str, Any]], otherwise: tuple[Ending, Failure] = _SILENCE
) -> Result:
    """`otherwise` is what to say if the steps break off with no ending."""
    passed: set[str] = set()
    broken: set[str] = set()
    unavailable: set[str] = set()
    failures: dict[str, Failure] = {}
    running, case, cases = job.checks[0].name, 1, 1
    for step in steps:
        match step:
            case {"check": str(name)}:
                running = name
            case {"case": int(number), "cases": int(count)}:
                case, cases = number, count
            case {"passed": str(name)}:
                passed.add(name)
            case {"broken": str(name)}:
                broken.add(name)
            case {"unavailable": str(name)} if IN_BROWSER:
                unavailable.add(name)
            case {"failure": dict(fields)} if _is_failure(fields):
                failures[running] = Failure(**fields)
        if step.get("ending") in get_args(Ending):
            ending = step["ending"]
            break
    else:
        ending = otherwise[0]
        failures.setdefault(running, replace(otherwise[1], case=case, cases=cases))
    if ending == "tampered":
        passed, failures = set(), {running: failures.get(running, otherwise[1])}
        broken = set()
    elif ending in ("broken", "interrupted"):
        broken.add(running)
    elif broken:
        ending = "broken"
    checks = (_mark(job, c, c.name in passed, failures.get(c.name)) for c in job.checks)
    checks = (replace(c, status="unavailable") if c.name in unavailable else c for c in checks)
    marked = (replace(c, status="broken", points=0) if c.name in broken else c for c in checks)
    return _result(job, ending, tuple(marked))


def skipped(job: Job) -> Result:
    """The result for an exercise that nobody has attempted."""
    return _result(job, "skipped", tuple(_mark(job, check, False, None) for check in job.checks))


def _is_failure(fields: dict[str, object]) -> bool:
    """The answer could have written this line, so its shape is not taken on trust."""
    return {key: type(value) for key, value in fields.items()} == Failure.__annotations__


def _mark(job: Job, check: Check, passed: bool, failure: Failure | None) -> CheckResult:
    passed = passed and failure is None
    return CheckResult(
        check.name,
        check.rule,
        status="passed" if passed else "failed" if failure else "not_run",
        points=check.points if passed else 0,
        max_points=check.points,
        hidden=check.file != job.exercise.checks_file.resolve(),
        failure=failure,
    )


def _result(job: Job, ending: Ending, checks: tuple[CheckResult, ...]) -> Result:
    exercise = job.exercise
    result = Result(exercise.id, exercise.title, "failed", ending, job.seed, job.filename, checks)
    if ending == "skipped" or exercise.is_untouched(job.source):
        return replace(result, status="todo")
    if all(check.status in ("passed", "unavailable") for check in checks):
        return replace(result, status="passed")
    return result
