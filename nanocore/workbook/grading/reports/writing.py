"""Writes grades.csv, results.json, a page for each student and the page for the class."""

import contextlib
import csv
import itertools
import json
import re
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TextIO

import jinja2

from nanocore.security.terminal import printable
from nanocore.workbook.grading.marking.batch import Batch
from nanocore.workbook.grading.marking.marks import Grade, figure

RESULTS_VERSION = 1
_OURS = b'<meta name="generator" content="nanocore">'

_pages = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, "pages"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_pages.filters["figure"] = figure


@dataclass(frozen=True)
class Row:
    """What is remembered of a grade once it is written."""

    student: str
    id: str
    late: bool
    total: float | None
    status: str
    concerns: list[str]
    page: str

    @property
    def label(self) -> str:
        return f"{self.student} ({self.id})" if self.id else self.student

    @property
    def is_final(self) -> bool:
        return self.status in ("graded", "review")


@dataclass
class Summary:
    rows: list[Row] = field(default_factory=list)
    outcomes: Counter[tuple[str, str]] = field(default_factory=Counter)  # By exercise and status.
    failures: Counter[tuple[str, str]] = field(default_factory=Counter)  # By exercise and check.

    def add(self, grade: Grade, page: str) -> None:
        self.rows.append(
            Row(
                grade.student, grade.id, grade.late, grade.total, grade.status, grade.concerns, page
            )
        )
        for mark in grade.marks:
            self.outcomes[mark.id, mark.status] += 1
            # A file that does not load fails its first check, and says nothing about that rule.
            if mark.ending == "finished":
                self.failures.update((mark.id, c.name) for c in mark.checks if c.status == "failed")


def write_grades(batch: Batch, out: Path) -> Summary:
    """Everything but the class page, one student at a time."""
    (out / "feedback").mkdir(exist_ok=True)
    summary, taken = Summary(), set[str]()
    about = {"version": RESULTS_VERSION, "seed": batch.seed, "max_points": batch.assignment.worth}
    exercises = [question.exercise.id for question in batch.assignment.questions]
    # Without the BOM, Excel misreads every name that is not ASCII.
    with _whole(out / "grades.csv", "utf-8-sig") as sheet, _whole(out / "results.json") as results:
        table = csv.writer(sheet)
        table.writerow(["student", "total", "status", *exercises, "lms_id", "late", "reasons"])
        results.write(json.dumps(about | {"unconfined": batch.gaps})[:-1] + ', "students": [')
        for grade in batch.grades():
            page = f"feedback/{_file_name(grade, taken)}.html"
            table.writerow(_cells(grade))
            results.write(("," if summary.rows else "") + "\n" + json.dumps(_record(grade, page)))
            _render("feedback.html", out / page, grade=grade, batch=batch)
            summary.add(grade, page)
        results.write("\n]}\n")
    for path in (out / "feedback").glob("*.html"):
        if path.stem not in taken and _OURS in path.read_bytes():
            path.unlink()  # Its student has been renamed or removed.
    return summary


def write_class_page(batch: Batch, summary: Summary, notes: Sequence[str], out: Path) -> None:
    totals = [row.total for row in summary.rows if row.is_final and row.total is not None]
    tenths = Counter(min(9, int(round(10 * total / batch.assignment.worth, 6))) for total in totals)
    checks = {(q.exercise.id, c.name): (q, c) for q in batch.assignment.questions for c in q.checks}
    _render(
        "class.html",
        out / "index.html",
        batch=batch,
        summary=summary,
        notes=notes,
        median=statistics.median(totals) if totals else None,
        mean=statistics.mean(totals) if totals else None,
        tenths=[tenths[tenth] for tenth in range(10)],
        hardest=[(*checks[key], count) for key, count in summary.failures.most_common(10)],
    )


def _cells(grade: Grade) -> list[str]:
    points = [figure(mark.points) for mark in grade.marks]
    rest = [grade.id, "late" if grade.late else "", _as_text(" ".join(grade.reasons))]
    return [_as_text(grade.student), figure(grade.total), grade.status, *points, *rest]


def _as_text(cell: str) -> str:
    """An apostrophe stops a formula, also where a spreadsheet splits cells at semicolons."""
    return re.sub(r"""(^|[;\t\n])(?=[\s"]*[=+@-])""", r"\1'", printable(cell))


def _record(grade: Grade, page: str) -> dict[str, Any]:
    record = {"student": grade.student, "lms_id": grade.id, "late": grade.late, "feedback": page}
    marks = [asdict(mark) for mark in grade.marks]
    outcome = {"total": grade.total, "status": grade.status, "reasons": grade.reasons}
    return record | outcome | {"exercises": marks}


def _file_name(grade: Grade, taken: set[str]) -> str:
    """Safe on any file system, and different from every other even where case is ignored."""
    base = "-".join(re.findall(r"\w+", f"{grade.student[:50]} {grade.id[:20]}".casefold()))
    if re.fullmatch(r"|con|prn|aux|nul|(com|lpt)\d", base):
        base = f"student-{base}"
    names = itertools.chain([base], (f"{base}-{number}" for number in itertools.count(2)))
    taken.add(name := next(name for name in names if name not in taken))
    return name


def _render(template: str, path: Path, **values: object) -> None:
    path.write_text(printable(_pages.get_template(template).render(values)), encoding="utf-8")


@contextlib.contextmanager
def _whole(path: Path, encoding: str = "utf-8") -> Iterator[TextIO]:
    """An interruption leaves the earlier file, and never half of a new one."""
    draft = path.with_name(f".{path.name}.part")
    with draft.open("w", encoding=encoding, newline="") as file:
        yield file
    draft.replace(path)
