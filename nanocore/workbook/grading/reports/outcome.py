"""What a run has to tell the instructor: the grades, what went wrong, and what changed."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from nanocore.workbook.grading.intake.students import Student
from nanocore.workbook.grading.marking.assignment import Assignment
from nanocore.workbook.grading.marking.copies import Group
from nanocore.workbook.grading.marking.marks import TOTAL, Grade, Mark, figure, number
from nanocore.workbook.grading.marking.verdicts import CONFINED

MAX_CAUSE = 300  # Characters.
SUSPECT = 3  # A check that this many fail, and nobody passes, may be wrong.


@dataclass(frozen=True)
class Change:
    exercise: str  # Its id, or TOTAL.
    before: float | None
    after: float | None

    def __str__(self) -> str:
        before, after = (figure(points) or "no mark" for points in (self.before, self.after))
        return f"{number(self.exercise)} from {before} to {after}"


@dataclass
class Outcome:
    assignment: Assignment
    seed: int
    gaps: Sequence[str]
    reveal: bool  # Whether feedback shows the hidden checks.
    options: str  # As they are saved.
    runs: int = 0
    copies: Sequence[Group] = ()
    upload_notes: Sequence[str] = ()  # On what goes back to the LMS.

    def __post_init__(self) -> None:
        self.grades: list[Grade] = []  # Without their checks, which would fill the memory.
        self.notes: list[str] = []  # On the assignment.
        self.changes: dict[Student, list[Change]] = {}
        self.stopped: list[tuple[Grade, Mark]] = []  # Not by a check's verdict.
        # By exercise and check: who failed it, under the start of what they were told.
        self.failures: dict[tuple[str, str], dict[str, list[Grade]]] = {}
        self.failed, self._passed = Counter[tuple[str, str]](), Counter[tuple[str, str]]()

    def add(self, whole: Grade) -> None:
        grade = replace(whole, marks=tuple(replace(mark, checks=()) for mark in whole.marks))
        self.grades.append(grade)
        for mark, brief in zip(whole.marks, grade.marks, strict=True):
            is_stopped = mark.ending in ("unloadable", "limit", "crashed")
            if mark.status == "failed" and (is_stopped or CONFINED in mark.reason):
                self.stopped.append((grade, brief))
            # A file that does not load fails its first check, and says nothing about that rule.
            for check in mark.checks if mark.ending == "finished" else ():
                self._passed[key := (mark.id, check.name)] += check.status == "passed"
                if check.status == "failed":
                    how = check.failure.message[:MAX_CAUSE] if check.failure else ""
                    self.failures.setdefault(key, {}).setdefault(how, []).append(grade)
                    self.failed[key] += 1

    @property
    def flagged(self) -> list[Grade]:
        """Those who need a look. A match alone is the least urgent, since it holds up no mark."""

        def only_matches(grade: Grade) -> bool:
            return any(m.match and grade.concerns[0].endswith(m.match) for m in grade.marks)

        return sorted((grade for grade in self.grades if grade.concerns), key=only_matches)

    def unpassed(self) -> Iterator[str]:
        for (id, check), count in self.failed.items():
            if count >= SUSPECT and not self._passed[id, check]:
                name = f"{number(id)}:{check}"
                yield f"Nobody passed {name}. If it is at fault, correct it or use --void {name}."

    def compare(self, earlier: Mapping[Student, Mapping[str, float | None]]) -> None:
        """Find the changes. A student who is new to the assignment has none."""
        now = {grade.student: grade.points for grade in self.grades}
        # Those who are still here come first, so that they have today's names.
        for student in sorted((s for s in {*now, *earlier} if s in earlier), key=lambda s: s.order):
            before, after = earlier[student], now.get(student, {})
            for id in sorted({*before, *after}, key=lambda id: (id == TOTAL, id)):
                if figure(before.get(id)) != figure(after.get(id)):
                    change = Change(id, before.get(id), after.get(id))
                    self.changes.setdefault(student, []).append(change)
