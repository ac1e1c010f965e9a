"""Writes grades.csv, results.json, changes.csv and each student's page, and reads results back."""

import json
import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from nanocore.atomic import replacing, write_whole
from nanocore.errors import NanocoreError, require_version
from nanocore.security.terminal import printable
from nanocore.workbook.grading.intake.sheets import to_csv
from nanocore.workbook.grading.intake.students import Student
from nanocore.workbook.grading.marking.marks import Grade, Mark, figure
from nanocore.workbook.grading.reports.outcome import Outcome
from nanocore.workbook.grading.reports.pages import render

RESULTS_VERSION = 1
_BOM = "\ufeff"  # Without it, Excel misreads every name that is not ASCII.
_SAID = ("refusal", "unread", "comment", "doubt")  # What a grade has beside its marks.
_MARKS = TypeAdapter(tuple[Mark, ...])


def write_grades(grades: Iterable[Grade], outcome: Outcome, out: Path) -> None:
    """Everything but the class page, one student at a time."""
    (out / "feedback").mkdir(exist_ok=True)
    assignment = outcome.assignment
    head = {"version": RESULTS_VERSION, "seed": outcome.seed, "max_points": assignment.worth}
    exercises = [question.id for question in assignment.questions]
    table = [["student", "total", "status", *exercises, "lms_id", "late", "reasons"]]
    with replacing(out / "results.json") as draft, draft.open("w", encoding="utf-8") as results:
        results.write(json.dumps(head | {"unconfined": outcome.gaps})[:-1] + ', "students": [')
        for grade in grades:
            student, points = grade.student, [figure(mark.points) for mark in grade.marks]
            rest = [student.id, "late" if student.late else "", _text(" ".join(grade.reasons))]
            table.append([_text(student.name), figure(grade.total), grade.status, *points, *rest])
            results.write(("," if outcome.grades else "") + "\n" + json.dumps(to_record(grade)))
            render("feedback.html", out / grade.page, grade=grade, about=outcome)
            outcome.add(grade)
        results.write("\n]}\n")
        write_whole(out / "grades.csv", _BOM + to_csv(table))


def log_changes(outcome: Outcome, path: Path) -> None:
    """The class page shows those of the last run. This file keeps those of every run."""
    when = datetime.now().astimezone().isoformat(" ", "seconds")
    if text := to_csv(
        [when, _text(student.name), student.id, c.exercise, figure(c.before), figure(c.after)]
        for student, own in outcome.changes.items()
        for c in own
    ):
        header = f"{_BOM}when,student,lms_id,exercise,from,to\r\n".encode()
        write_whole(path, (path.read_bytes() if path.exists() else header) + text.encode())


def _text(cell: str) -> str:
    """An apostrophe stops a formula, also where a spreadsheet splits cells at semicolons."""
    return re.sub(r"""(^|[;\t\n])(?=[\s"]*[=+@-])""", r"\1'", printable(cell))


def to_record(grade: Grade) -> dict[str, Any]:
    it = grade.student
    who = {"student": it.name, "lms_id": it.id, "late": it.late, "is_member": it.is_member}
    said = {name: getattr(grade, name) for name in ("total", "status", "reasons", *_SAID)}
    return who | {"feedback": grade.page} | said | {"exercises": _MARKS.dump_python(grade.marks)}


def from_record(record: Mapping[str, Any]) -> Grade:
    marks = _MARKS.validate_python(record["exercises"])
    said = {name: record[name] for name in _SAID if name in record}
    if all(mark.points is None and not mark.concerns for mark in marks):
        said.setdefault("refusal", " ".join(record["reasons"]))  # As the first release kept it.
    who = record["student"], record["lms_id"], record["late"]
    student = Student(*who, is_member=record.get("is_member", False))
    return Grade(student, marks, page=record["feedback"], **said)


def read_results(path: Path) -> tuple[int, list[Grade]]:
    """The seed, and the grades."""
    try:
        results = json.loads(path.read_bytes())
        require_version(results["version"], RESULTS_VERSION, path)
        return results["seed"], [*map(from_record, results["students"])]
    except (ValueError, LookupError, TypeError) as error:
        advice = "Move it, or use a new --out."
        raise NanocoreError(f"{path} is damaged ({error!r}). {advice}") from None
