"""Writes grades.csv, results.json, changes.csv and each student's page, and reads results back."""

import contextlib
import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any, TextIO

from nanocore.atomic import replacing, write_whole
from nanocore.errors import NanocoreError, require_version
from nanocore.security.terminal import printable
from nanocore.workbook.course.checking.results import CheckResult, Failure
from nanocore.workbook.grading.intake.students import Student
from nanocore.workbook.grading.marking.assignment import Assignment
from nanocore.workbook.grading.marking.marks import Grade, Mark, figure
from nanocore.workbook.grading.reports.pages import render
from nanocore.workbook.grading.reports.summary import Change, Summary

RESULTS_VERSION = 1
_OURS = b'<meta name="generator" content="nanocore">'


@dataclass(frozen=True)
class About:
    """What holds for the whole class."""

    assignment: Assignment
    seed: int
    gaps: Sequence[str]
    reveal: bool  # Whether feedback shows the hidden checks.


def write_grades(
    grades: Iterable[Grade], about: About, pages: Mapping[Student, str], out: Path
) -> Summary:
    """Everything but the class page, one student at a time."""
    (out / "feedback").mkdir(exist_ok=True)
    summary = Summary()
    head = {"version": RESULTS_VERSION, "seed": about.seed, "max_points": about.assignment.worth}
    exercises = [question.id for question in about.assignment.questions]
    # Without the BOM, Excel misreads every name that is not ASCII.
    with _whole(out / "results.json") as results, _whole(out / "grades.csv", "utf-8-sig") as sheet:
        table = csv.writer(sheet)
        table.writerow(["student", "total", "status", *exercises, "lms_id", "late", "reasons"])
        results.write(json.dumps(head | {"unconfined": about.gaps})[:-1] + ', "students": [')
        for grade in grades:
            page = pages[grade.student]
            table.writerow(_cells(grade))
            results.write(("," if summary.rows else "") + "\n" + json.dumps(to_record(grade, page)))
            render("feedback.html", out / page, grade=grade, about=about)
            summary.add(grade, page)
        results.write("\n]}\n")
    for page in {*pages.values()} - {row.page for row in summary.rows}:
        if (out / page).is_file() and _OURS in (out / page).read_bytes():
            (out / page).unlink()  # Its student has been dropped.
    return summary


def log_changes(changes: Iterable[Change], path: Path) -> None:
    """The class page shows those of the last run. This file keeps those of every run."""
    when = datetime.now().astimezone().isoformat(" ", "seconds")
    csv.writer(text := io.StringIO()).writerows(
        [
            when,
            _as_text(c.student.name),
            c.student.id,
            c.exercise,
            figure(c.before),
            figure(c.after),
        ]
        for c in changes
    )
    if text.getvalue():
        header = "when,student,lms_id,exercise,from,to\r\n".encode("utf-8-sig")
        write_whole(
            path, (path.read_bytes() if path.exists() else header) + text.getvalue().encode()
        )


def _cells(grade: Grade) -> list[str]:
    student, points = grade.student, [figure(mark.points) for mark in grade.marks]
    rest = [student.id, "late" if student.late else "", _as_text(" ".join(grade.reasons))]
    return [_as_text(student.name), figure(grade.total), grade.status, *points, *rest]


def _as_text(cell: str) -> str:
    """An apostrophe stops a formula, also where a spreadsheet splits cells at semicolons."""
    return re.sub(r"""(^|[;\t\n])(?=[\s"]*[=+@-])""", r"\1'", printable(cell))


def to_record(grade: Grade, page: str) -> dict[str, Any]:
    student = grade.student
    record = {"student": student.name, "lms_id": student.id, "late": student.late, "feedback": page}
    outcome = {"total": grade.total, "status": grade.status, "reasons": grade.reasons}
    said: dict[str, object] = {
        "refusal": grade.refusal,
        "unread": grade.unread,
        "comment": grade.comment,
    }
    said |= {"doubt": grade.doubt, "is_member": student.is_member}
    return record | outcome | said | {"exercises": [*map(_fields, grade.marks)]}


def _fields(mark: Mark) -> dict[str, Any]:
    """As `asdict` gives them, without its slow copying."""
    checks = [vars(c) | {"failure": c.failure and vars(c.failure)} for c in mark.checks]
    return vars(mark) | {"checks": checks}


def from_record(record: Mapping[str, Any]) -> Grade:
    marks = tuple(
        Mark(**m | {"concerns": tuple(m["concerns"]), "checks": tuple(map(_check, m["checks"]))})
        for m in record["exercises"]
    )
    # The first release kept a refusal only as the one reason for having no marks.
    is_refused = all(mark.points is None and not mark.concerns for mark in marks)
    is_member = record.get("is_member", False)
    return Grade(
        Student(record["student"], record["lms_id"], record["late"], is_member=is_member),
        marks,
        record.get("refusal", " ".join(record["reasons"]) if is_refused else ""),
        tuple(record.get("unread", ())),
        record.get("comment", ""),
        record.get("doubt", ""),
    )


def _check(fields: dict[str, Any]) -> CheckResult:
    failure = fields["failure"] and Failure(**fields["failure"])
    return replace(CheckResult(**fields), failure=failure)


def read_results(path: Path) -> tuple[int, list[tuple[Grade, str]]]:
    """The seed, and each grade with its page."""
    try:
        results = json.loads(path.read_bytes())
        require_version(results["version"], RESULTS_VERSION, path)
        pages = (f"feedback/{Path(each['feedback']).name}" for each in results["students"])
        return results["seed"], list(zip(map(from_record, results["students"]), pages, strict=True))
    except (ValueError, LookupError, TypeError) as error:
        raise NanocoreError(
            f"{path} is damaged ({error!r}). Move it, or use a new --out."
        ) from None


@contextlib.contextmanager
def _whole(path: Path, encoding: str = "utf-8") -> Iterator[TextIO]:
    with replacing(path) as draft, draft.open("w", encoding=encoding, newline="") as file:
        yield file
