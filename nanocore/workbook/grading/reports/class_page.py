"""Writes the instructor's page."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from nanocore.atomic import write_whole
from nanocore.workbook.grading.intake.answers import Chosen
from nanocore.workbook.grading.intake.students import Student
from nanocore.workbook.grading.marking.copies import Group
from nanocore.workbook.grading.marking.data import Written
from nanocore.workbook.grading.marking.marks import Mark
from nanocore.workbook.grading.reports.pages import render
from nanocore.workbook.grading.reports.summary import Change, Row, Summary
from nanocore.workbook.grading.reports.writing import About

MAX_SHOWN_BYTES = 30_000  # Of one file.
MAX_SIDE_BY_SIDE = 4  # Different files of one group of copies.

AnswerOf = Callable[[Student, str], Chosen | None]


@dataclass(frozen=True)
class Outcome:
    """What a run has to tell the instructor."""

    about: About
    summary: Summary
    options: str  # As they are saved.
    changes: Mapping[Student, Sequence[Change]]
    copies: Sequence[Group]
    notes: Sequence[str]  # On the assignment.
    upload_notes: Sequence[str]  # On what goes back to the LMS.
    runs: int


def write_class_page(outcome: Outcome, answer_of: AnswerOf, out: Path) -> None:
    assignment, summary = outcome.about.assignment, outcome.summary
    totals = [row.total for row in summary.rows if row.is_final and row.total is not None]
    tenths = Counter(min(9, int(round(10 * total / assignment.worth, 6))) for total in totals)
    checks = {(q.id, check.name): (q, check) for q in assignment.exercises for check in q.checks}
    failures = sorted(summary.failures.items(), key=lambda each: -len(each[1]))
    render(
        "class.html",
        out / "index.html",
        **vars(outcome),
        median=statistics.median(totals) if totals else None,
        mean=statistics.mean(totals) if totals else None,
        tenths=[tenths[tenth] for tenth in range(10)],
        outcomes=Counter((mark.id, mark.status) for row in summary.rows for mark in row.marks),
        hardest=[
            (*checks[key], len(who), _by_cause(who)) for key, who in failures if key in checks
        ],
        matches=[(g, _side_by_side(g, assignment.book.root, answer_of)) for g in outcome.copies],
        written={
            question: list(_written(question, summary.rows, answer_of, out))
            for question in assignment.questions
            if isinstance(question, Written)
        },
        row_of={row.student: row for row in summary.rows},
    )


def _by_cause(failures: list[tuple[Row, str]]) -> list[tuple[str, list[Row]]]:
    causes = defaultdict(list)
    for row, how in failures:
        causes[how].append(row)
    return sorted(causes.items(), key=lambda each: -len(each[1]))


def _side_by_side(group: Group, root: Path, answer_of: AnswerOf) -> list[tuple[str, str]]:
    """Titled texts. There are always two, and further ones only if they differ."""
    shown = (
        [(group.solution, _text((root / group.solution).read_bytes()))] if group.solution else []
    )
    for student in group.students:
        answer = answer_of(student, group.exercise.id)
        text = _text(answer.source if answer else b"")
        if len(shown) < 2 or all(text != other for _, other in shown):
            shown.append((student.label, text))
        if len(shown) == MAX_SIDE_BY_SIDE:
            break
    return shown


def _written(
    question: Written, rows: Sequence[Row], answer_of: AnswerOf, out: Path
) -> Iterator[tuple[Row, Mark, str, str, str]]:
    """Each file's name, and its text or the path of a copy if it cannot all be shown."""
    for row in rows:
        (mark,) = (mark for mark in row.marks if mark.id == question.id)
        if mark.status == "todo" or not (first := answer_of(row.student, question.id)):
            continue
        for number, answer in enumerate({a.source: a for a in (first, *first.others)}.values()):
            suffix = PurePosixPath(answer.file.lower()).suffix
            if suffix in Written.TEXT and len(answer.source) <= MAX_SHOWN_BYTES:
                yield row, mark, answer.file, _text(answer.source), ""
                continue
            suffix = ".txt" if suffix in Written.TEXT else suffix  # A student's HTML is never run.
            suffix = f".{number + 1}{suffix}" if number else suffix
            path = f"written/{question.id}/{PurePosixPath(row.page).stem}{suffix}"
            (out / path).parent.mkdir(parents=True, exist_ok=True)
            write_whole(out / path, answer.source)
            yield row, mark, answer.file, "", path


def _text(source: bytes) -> str:
    encoding = "utf-16" if source[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    text = source[:MAX_SHOWN_BYTES].decode(encoding, errors="replace")
    return f"{text}\n..." if source[MAX_SHOWN_BYTES:] else text
