"""What a mark in the adjustments means: a share of an exercise, for one version of the work.

The file says neither, so the folder remembers both from the run that first read the row.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from math import isclose

from nanocore.errors import NanocoreError
from nanocore.workbook.grading.intake.sheets import plain
from nanocore.workbook.grading.intake.students import Student
from nanocore.workbook.grading.marking.adjustments import EVERYBODY, Adjustment
from nanocore.workbook.grading.marking.assignment import Assignment, Question
from nanocore.workbook.grading.marking.marks import Grade, Mark, figure, number
from nanocore.workbook.grading.marking.store import Store


@dataclass
class HandMark:
    whose: str  # A student's key, or EVERYBODY.
    typed: str  # The name in the row.
    exercise: str
    points: float
    out_of: float
    is_bare: bool  # The row has only points, so `out_of` is what the exercise was worth then.
    line: int = 0
    doubt: str = ""  # Why `out_of` may not be what the instructor meant.
    # The id of the work that it was given for. A row for everybody has one for each student.
    works: dict[str, int] = field(default_factory=dict)

    @property
    def share(self) -> float:
        return self.points / (self.out_of or 1)

    def key(self, student: Student) -> str:
        return student.key if self.whose == EVERYBODY else ""


class HandMarks:
    """A row that is taken out is still remembered, so putting it back does not renew it."""

    def __init__(self, store: Store, assignment: Assignment, is_upgraded: bool) -> None:
        self._store, self._assignment = store, assignment
        # Earlier releases read every row on the scale of the last run.
        self._stated = {} if is_upgraded else assignment.stated
        self._last_worth: dict[str, float] = store.setting("worth", {})
        marks = [HandMark(**each) for each in store.setting("hand marks", [])]
        self._marks = {(mark.whose, mark.exercise): mark for mark in marks}
        self._by_name = {(mark.typed, mark.exercise): mark for mark in marks}
        self._scales = {(mark.exercise, mark.out_of) for mark in marks if mark.is_bare}
        self._rows: dict[str, dict[str, Adjustment]] = defaultdict(dict)

    def add(self, row: Adjustment, student: Student | None) -> None:
        """None is everybody."""
        whose, typed = student.key if student else EVERYBODY, plain(row.student)
        first = self._rows[whose].setdefault(row.exercise, row)
        if replace(first, line=row.line, student=row.student) != row:
            what = row.exercise or "the whole"
            raise NanocoreError(f"Line {first.line} is for {row.student} and {what} too. Keep one.")
        if row.points is None:
            return
        known = self._marks.get((whose, row.exercise)) or self._by_name.get((typed, row.exercise))
        is_bare = row.out_of is None
        mark = HandMark(whose, typed, row.exercise, row.points, row.out_of or 0, is_bare, row.line)
        if is_bare and known and known.is_bare and known.points == row.points:
            mark.out_of, mark.doubt = known.out_of, known.doubt
        elif is_bare:
            mark.out_of, mark.doubt = self._out_of(row.exercise, row.points)
        if known and isclose(known.share, mark.share):
            mark.works = dict(known.works)
        self._marks[whose, row.exercise] = mark

    def _out_of(self, id: str, points: float) -> tuple[float, str]:
        """What new points are out of, and any doubt about that."""
        question, text = self._assignment.question(id), figure(points)
        worth, stated = question.worth, self._stated.get(id, question.worth)
        scales = {out_of for exercise, out_of in self._scales if exercise == id} or {
            self._last_worth.get(id, worth),
            worth if isinstance(question, Question) else stated,
        }
        if others := [each for each in scales - {worth} if 0 < points <= each]:
            other = figure(min(others))
            raise NanocoreError(
                f"{number(id)} has been rescaled from {other} to {figure(worth)}. Say what "
                f"{text} is out of, as in {text}/{other}, or in a column `out of`."
            )
        if round(points, 2) > worth:
            raise NanocoreError(f"{text} is not a mark from 0 to {figure(worth)}.")
        doubt = f"{text} is read as {text}/{figure(worth)}, and not as {text}/{figure(stated)}."
        return worth, doubt if 0 < points <= stated != worth else ""

    def save(self) -> None:
        self._store.set("hand marks", [asdict(mark) for mark in self._marks.values()])
        self._store.set("worth", {each.id: each.worth for each in self._assignment.questions})

    def of(self, student: Student, team: Student | None) -> list[HandMark]:
        """Those that apply to a student. Of two for one exercise, the later counts."""
        return [mark for _, mark in self._for(student, team) if mark]

    def apply(self, grade: Grade, team: Student | None) -> Grade:
        for row, by_hand in self._for(grade.student, team):
            marks = (_adjusted(m, row, by_hand) if m.id == row.exercise else m for m in grade.marks)
            comment = grade.comment if row.exercise else _joined(grade.comment, row.comment)
            grade = replace(grade, marks=tuple(marks), comment=comment)
        return grade

    def _for(self, *students: Student | None) -> Iterator[tuple[Adjustment, HandMark | None]]:
        """A student's own row overrides their team's, and that the row for everybody."""
        for whose in dict.fromkeys([EVERYBODY, *(each.key for each in students[::-1] if each)]):
            for row in self._rows[whose].values():
                yield row, None if row.points is None else self._marks[whose, row.exercise]


def _adjusted(mark: Mark, row: Adjustment, by_hand: HandMark | None) -> Mark:
    mark = replace(mark, comment=_joined(mark.comment, row.comment))
    if not by_hand:
        return mark
    # A mark for everybody is no sign that this student's work was looked at.
    concerns = mark.concerns if row.student == EVERYBODY else ()
    replaced = mark.replaced if mark.status == "by hand" else mark.points
    mark = replace(mark, status="by hand", reason="Your instructor set this mark.")
    points = round(by_hand.share * mark.max_points, 2)
    return replace(mark, points=points, replaced=replaced, concerns=concerns)


def _joined(earlier: str, comment: str) -> str:
    return earlier if comment in earlier else f"{earlier}\n{comment}".strip()
