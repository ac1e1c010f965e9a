"""A student's marks, as plain data."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from nanocore.workbook.course.checking.results import CheckResult, Ending
from nanocore.workbook.grading.intake.students import Student

TOTAL = "total"


@dataclass(frozen=True)
class Mark:
    """One student's mark for one exercise, to two decimals. `points` is None if there is none."""

    id: str
    title: str
    status: Literal["passed", "failed", "todo", "missing", "not graded", "to mark", "by hand"]
    points: float | None
    max_points: float
    reason: str = ""  # For the student, so never from a hidden check.
    concerns: tuple[str, ...] = ()  # For the instructor.
    file: str = ""
    ending: Ending = "skipped"  # Of the visible checks.
    checks: tuple[CheckResult, ...] = ()
    match: str = ""  # For the instructor: what it is like, if it could be a copy.
    comment: str = ""  # From the instructor.
    replaced: float | None = None  # What it was before it was set by hand.

    @property
    def number(self) -> str:
        return number(self.id)

    @property
    def visible(self) -> list[CheckResult]:
        return [check for check in self.checks if not check.hidden]

    @property
    def hidden(self) -> list[CheckResult]:
        return [check for check in self.checks if check.hidden]


@dataclass(frozen=True)
class Grade:
    student: Student
    marks: tuple[Mark, ...]
    refusal: str = ""  # Why none of the submission could be read.
    unread: Sequence[str] = ()  # Why a part could not.
    comment: str = ""  # From the instructor, on the whole.
    doubt: str = ""  # Why these may not be their marks at all. There is no total then.
    page: str = ""  # The path of their feedback, from the folder.

    @property
    def points(self) -> dict[str, float | None]:
        return {mark.id: mark.points for mark in self.marks} | {TOTAL: self.total}

    @property
    def total(self) -> float | None:
        points = [mark.points for mark in self.marks if mark.points is not None]
        return round(sum(points), 2) if points and not self.doubt else None

    @property
    def is_final(self) -> bool:
        return not self.doubt and all(mark.points is not None for mark in self.marks)

    @property
    def status(self) -> str:
        if self.doubt:
            return "in doubt"
        if self.is_final:
            return "review" if self.concerns else "graded"
        waits = any(mark.status == "to mark" for mark in self.marks)
        return "not graded" if self.total is None and not waits else "partly graded"

    @property
    def concerns(self) -> list[str]:
        """What may have kept a mark from being right comes first, and then the matches."""
        numbers = defaultdict(list)
        texts = [(text, mark) for mark in self.marks for text in mark.concerns]
        for text, mark in texts + [(mark.match, mark) for mark in self.marks if mark.match]:
            numbers[text].append(mark.number)
        each = [f"{', '.join(where)}: {text}" for text, where in numbers.items()]
        return [*filter(None, [self.doubt, self.refusal]), *self.unread, *each]

    @property
    def reasons(self) -> list[str]:
        """Where points went, in a few words for each exercise."""
        failed = (m for m in self.marks if m.status == "failed" and m.ending != "tampered")
        reasons = [*self.concerns, *(f"{mark.number}: {mark.reason}" for mark in failed)]
        for status, words in _IN_WORDS.items():
            if numbers := [mark.number for mark in self.marks if mark.status == status]:
                reasons.append(f"{words}: {', '.join(numbers)}.")
        return reasons


_IN_WORDS = {
    "todo": "Not attempted",
    "missing": "Not handed in",
    "to mark": "To mark by hand",
    "by hand": "Marked by hand",
}


def number(id: str) -> str:
    """The short name of what is marked: `01` for an exercise, and all of any other id."""
    return id.partition("_")[0] if id[:1].isdigit() else id


def figure(points: float | None) -> str:
    """Points as people write them, and nothing for no mark."""
    return "" if points is None else f"{points:.2f}".rstrip("0").rstrip(".")
