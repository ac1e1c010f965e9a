"""What is remembered of each grade once it is written, and what changed since the last run."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from nanocore.workbook.grading.intake.students import Student
from nanocore.workbook.grading.marking.marks import Grade, Mark, figure, number
from nanocore.workbook.grading.marking.verdicts import CONFINED

TOTAL = "total"
MAX_CAUSE = 300  # Characters.
SUSPECT = 3  # A check that this many fail, and nobody passes, may be wrong.
Points = Mapping[str, float | None]  # By exercise, and the total.


@dataclass(frozen=True, eq=False)
class Row:
    student: Student
    total: float | None
    status: str
    concerns: list[str]
    page: str
    marks: tuple[Mark, ...] = ()  # Without their checks.
    comment: str = ""

    @property
    def is_final(self) -> bool:
        return self.status in ("graded", "review")

    @property
    def points(self) -> Points:
        return {mark.id: mark.points for mark in self.marks} | {TOTAL: self.total}

    @property
    def breakdown(self) -> str:
        """The marks and the instructor's comments, in one line for the student."""
        parts = [
            f"{mark.number}: {figure(mark.points)} of {figure(mark.max_points)}. {mark.comment}"
            for mark in self.marks
        ]
        return " ".join(" ".join([*parts, self.comment]).split())


@dataclass(frozen=True)
class Change:
    student: Student
    exercise: str  # Its id, or TOTAL.
    before: float | None
    after: float | None

    def __str__(self) -> str:
        before, after = (figure(points) or "no mark" for points in (self.before, self.after))
        return f"{number(self.exercise)} from {before} to {after}"


@dataclass
class Summary:
    rows: list[Row] = field(default_factory=list)
    passes: Counter[tuple[str, str]] = field(default_factory=Counter)  # By exercise and check.
    # By exercise and check: who failed it, and the start of what they were told.
    failures: dict[tuple[str, str], list[tuple[Row, str]]] = field(
        default_factory=lambda: defaultdict(list)
    )
    stopped: list[tuple[Row, Mark]] = field(default_factory=list)  # Not by a check's verdict.

    def add(self, grade: Grade, page: str) -> None:
        marks = tuple(replace(mark, checks=()) for mark in grade.marks)
        row = Row(
            grade.student, grade.total, grade.status, grade.concerns, page, marks, grade.comment
        )
        self.rows.append(row)
        for mark, brief in zip(grade.marks, marks, strict=True):
            is_stopped = mark.ending in ("unloadable", "limit", "crashed")
            if mark.status == "failed" and (is_stopped or CONFINED in mark.reason):
                self.stopped.append((row, brief))
            # A file that does not load fails its first check, and says nothing about that rule.
            for check in mark.checks if mark.ending == "finished" else ():
                self.passes[mark.id, check.name] += check.status == "passed"
                if check.status == "failed":
                    how = check.failure.message[:MAX_CAUSE] if check.failure else ""
                    self.failures[mark.id, check.name].append((row, how))

    @property
    def flagged(self) -> list[Row]:
        """Those who need a look. A match alone is the least urgent, since it holds up no mark."""

        def only_matches(row: Row) -> bool:
            return any(mark.match and row.concerns[0].endswith(mark.match) for mark in row.marks)

        return sorted((row for row in self.rows if row.concerns), key=only_matches)

    def unpassed(self) -> Iterator[str]:
        for (id, check), failed in self.failures.items():
            if len(failed) >= SUSPECT and not self.passes[id, check]:
                name = f"{number(id)}:{check}"
                yield f"Nobody passed {name}. If it is at fault, correct it or use --void {name}."

    def changes(self, earlier: Mapping[Student, Points]) -> dict[Student, list[Change]]:
        """A student who is new to the assignment has changed nothing."""
        now = {row.student: row.points for row in self.rows}
        # Those who are still here come first, so that they have today's names.
        known = sorted((s for s in {*now, *earlier} if s in earlier), key=lambda s: s.order)
        found = {s: list(_changes(s, earlier[s], now.get(s, {}))) for s in known}
        return {student: own for student, own in found.items() if own}


def _changes(student: Student, before: Points, after: Points) -> Iterator[Change]:
    for id in sorted({*before, *after}, key=lambda id: (id == TOTAL, id)):
        if figure(before.get(id)) != figure(after.get(id)):
            yield Change(student, id, before.get(id), after.get(id))
