"""What a mark in the adjustments means: a share of an exercise, for one version of the work.

The file says neither, so the folder remembers both from the run that first read the row.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from math import isclose

from nanocore.errors import NanocoreError
from nanocore.workbook.grading.intake.sheets import plain
from nanocore.workbook.grading.intake.students import Student
from nanocore.workbook.grading.marking.assignment import Assignment
from nanocore.workbook.grading.marking.marks import figure, number
from nanocore.workbook.grading.marking.store import Store

EVERYBODY = "*"


@dataclass
class HandMark:
    whose: str  # A student's key, or EVERYBODY.
    typed: str  # The name in the row.
    exercise: str
    points: float
    out_of: float
    is_bare: bool  # The row has only points, so `out_of` is what the exercise was worth then.
    # The id of the work that it was given for. A row for everybody has one for each student.
    works: dict[str, int] = field(default_factory=dict)

    @property
    def share(self) -> float:
        return self.points / (self.out_of or 1)

    def given_for(self, student: Student, default: int) -> int:
        return self.works.setdefault(self._key(student), default)

    def give_for(self, student: Student, work: int) -> None:
        self.works[self._key(student)] = work

    def _key(self, student: Student) -> str:
        return student.key if self.whose == EVERYBODY else ""


class HandMarks:
    """A row that is taken out is still remembered, so putting it back does not renew it."""

    def __init__(self, store: Store, assignment: Assignment, written: Mapping[str, float]) -> None:
        """`written` has what written answers were said to be worth, before any scaling."""
        self._store = store
        self._worth = {question.id: question.worth for question in assignment.questions}
        marks = [HandMark(**each) for each in store.setting("hand marks", [])]
        self._marks = {(mark.whose, mark.exercise): mark for mark in marks}
        self._by_name = {(mark.typed, mark.exercise): mark for mark in marks}
        # What else an instructor could take an exercise to be worth.
        last: dict[str, float] = store.setting("worth", {})
        self._scales = {
            id: {mark.out_of for mark in marks if mark.exercise == id and mark.is_bare}
            or {last.get(id, worth), written.get(id, worth)}
            for id, worth in self._worth.items()
        }

    def read(
        self, student: Student | None, typed: str, exercise: str, points: float, of: float | None
    ) -> HandMark:
        whose, typed = student.key if student else EVERYBODY, plain(typed)
        known = self._marks.get((whose, exercise)) or self._by_name.get((typed, exercise))
        if of is not None:
            out_of = of
        elif known and known.is_bare and known.points == points:
            out_of = known.out_of
        else:
            out_of = self._out_of(exercise, points)
        mark = HandMark(whose, typed, exercise, points, out_of, is_bare=of is None)
        if known and isclose(known.share, mark.share):
            mark.works = dict(known.works)
        self._marks[whose, exercise] = mark
        return mark

    def _out_of(self, exercise: str, points: float) -> float:
        worth, text = self._worth[exercise], figure(points)
        if others := [each for each in self._scales[exercise] - {worth} if 0 < points <= each]:
            other = figure(min(others))
            raise NanocoreError(
                f"{number(exercise)} has been rescaled from {other} to {figure(worth)}. Say what "
                f"{text} is out of, as in {text}/{other}, or in a column `out of`."
            )
        if round(points, 2) > worth:
            raise NanocoreError(f"{text} is not a mark from 0 to {figure(worth)}.")
        return worth

    def save(self) -> None:
        self._store.set("hand marks", [asdict(mark) for mark in self._marks.values()])
        self._store.set("worth", self._worth)
