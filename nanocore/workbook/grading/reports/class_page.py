"""Writes the instructor's page."""

import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from nanocore.atomic import write_whole
from nanocore.workbook.grading.intake.answers import Chosen
from nanocore.workbook.grading.intake.students import Student
from nanocore.workbook.grading.marking.copies import Group
from nanocore.workbook.grading.marking.data import TEXT, Written
from nanocore.workbook.grading.marking.marks import Grade, Mark
from nanocore.workbook.grading.reports.outcome import Outcome
from nanocore.workbook.grading.reports.pages import render

MAX_SHOWN_BYTES = 30_000  # Of one file.
MAX_SIDE_BY_SIDE = 4  # Different files of one group of copies.

AnswerOf = Callable[[Student, str], Chosen | None]


def write_class_page(outcome: Outcome, answer_of: AnswerOf, out: Path) -> None:
    assignment, grades = outcome.assignment, outcome.grades
    totals = [grade.total or 0 for grade in grades if grade.is_final]
    tenths = Counter(min(9, int(round(10 * total / assignment.worth, 6))) for total in totals)
    checks = {(q.id, check.name): (q, check) for q in assignment.exercises for check in q.checks}
    written = [question for question in assignment.questions if isinstance(question, Written)]
    render(
        "class.html",
        out / "index.html",
        **vars(outcome),
        about=outcome,
        median=statistics.median(totals) if totals else None,
        mean=statistics.mean(totals) if totals else None,
        tenths=[tenths[tenth] for tenth in range(10)],
        outcomes=Counter((mark.id, mark.status) for grade in grades for mark in grade.marks),
        hardest=[
            (*checks[key], count, sorted(outcome.failures[key].items(), key=lambda x: -len(x[1])))
            for key, count in outcome.failed.most_common()
            if key in checks
        ],
        matches=[(g, _side_by_side(g, assignment.book.root, answer_of)) for g in outcome.copies],
        written={each: list(_written(each, grades, answer_of, out)) for each in written},
        row_of={grade.student: grade for grade in grades},
    )


def _side_by_side(group: Group, root: Path, answer_of: AnswerOf) -> list[tuple[str, str]]:
    """Titled texts. There are always two, and further ones only if they differ."""
    path = group.solution
    shown = [(path, _text((root / path).read_bytes()))] if path else []
    for student in group.students:
        answer = answer_of(student, group.exercise.id)
        text = _text(answer.source if answer else b"")
        if len(shown) < 2 or all(text != other for _, other in shown):
            shown.append((student.label, text))
        if len(shown) == MAX_SIDE_BY_SIDE:
            break
    return shown


def _written(
    question: Written, grades: Sequence[Grade], answer_of: AnswerOf, out: Path
) -> Iterator[tuple[Grade, Mark, str, str, str]]:
    """Each file's name, and its text or the path of a copy if it cannot all be shown."""
    for grade in grades:
        (mark,) = (mark for mark in grade.marks if mark.id == question.id)
        if mark.status == "todo" or not (first := answer_of(grade.student, question.id)):
            continue
        for number, answer in enumerate({a.source: a for a in (first, *first.others)}.values()):
            suffix = PurePosixPath(answer.file.lower()).suffix
            if suffix in TEXT and len(answer.source) <= MAX_SHOWN_BYTES:
                yield grade, mark, answer.file, _text(answer.source), ""
                continue
            suffix = ".txt" if suffix in TEXT else suffix  # A student's HTML is never run.
            suffix = f".{number + 1}{suffix}" if number else suffix
            path = f"written/{question.id}/{PurePosixPath(grade.page).stem}{suffix}"
            (out / path).parent.mkdir(parents=True, exist_ok=True)
            write_whole(out / path, answer.source)
            yield grade, mark, answer.file, "", path


def _text(source: bytes) -> str:
    encoding = "utf-16" if source[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    text = source[:MAX_SHOWN_BYTES].decode(encoding, errors="replace")
    return f"{text}\n..." if source[MAX_SHOWN_BYTES:] else text
