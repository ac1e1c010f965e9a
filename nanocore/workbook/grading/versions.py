"""Every version of each student's work, and which one counts.

No version is ever deleted. Where the order of two is not known, the instructor says which counts.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace

from nanocore.errors import NanocoreError
from nanocore.workbook.grading.intake.answers import Wanted, Work
from nanocore.workbook.grading.intake.students import Student
from nanocore.workbook.grading.marking.store import Store

CLOCK_STEP = 2  # Seconds. A zip keeps its files' times no more exactly.
_LACKS = "their new work lacks an answer that the last had"


@dataclass(frozen=True)
class Version:
    work: int  # Its id in the store.
    source: str
    late: bool
    is_loose: bool = False  # The source is this student's work alone.


@dataclass
class History:
    """One student's. Versions are numbered from 1, in the order that the grader met them."""

    student: Student
    versions: list[Version] = field(default_factory=list)
    counts: int = 0
    doubt: str = ""  # Why that may be the wrong one.
    # For the LMS, and for each plain folder: the version that it last had, and its `order`.
    last_seen: dict[str, tuple[int, float]] = field(default_factory=dict)

    def version(self, number: int) -> Version:
        if not 0 < number <= (most := len(self.versions)):
            raise NanocoreError(f"{self.student.label} has no version {number}, of {most}.")
        return self.versions[number - 1]

    @property
    def current(self) -> Version:
        return self.version(self.counts) if self.counts else Version(0, "", self.student.late)

    def use(self, number: int) -> None:
        self.version(number)
        self.counts, self.doubt = number, ""

    def rename(self, student: Student) -> None:
        """Earlier names still find them, in the instructor's files and in commands."""
        former = {self.student.name, *self.student.former} - {student.name}
        self.student = replace(student, former=sorted(former))


class Histories(dict[Student, History]):
    def __init__(self, store: Store, asked: Sequence[Wanted]) -> None:
        """`asked` has the files of this assignment."""
        self._store, self._asked = store, asked
        for data in store.recall("history").values():
            data["student"] = student = Student(**data["student"])
            self[student] = History(**data | {"versions": [Version(**v) for v in data["versions"]]})

    def save(self) -> None:
        self._store.remember("history", {s: asdict(history) for s, history in self.items()})

    def students(self) -> list[Student]:
        return [replace(each.student, late=each.current.late) for each in self.values()]

    def works(self, student: Student) -> list[Work]:
        return [self._store.work(v.work) for v in self[student].versions] if student in self else []

    def give(self, student: Student, source: str, work: Work) -> None:
        """Take in work that is said to be theirs. Giving it twice settles no doubt."""
        history, number = self._keep(student, work, Version(0, source, student.late, True))
        if number != history.counts:
            history.doubt = _LACKS if self._lacks_an_answer(history, work) else ""
        history.counts = number

    def take(self, student: Student, source: str, work: Work, order: float, dropped: bool) -> int:
        """Take in what a download or a folder has for a student, and return its version."""
        known = len(self[student].versions) if student in self else 0
        history, number = self._keep(student, work, Version(0, source, student.late))
        place = student.lms or source
        last, last_order = history.last_seen.get(place, (0, 0))
        is_numbered = student.lms == "canvas" and order and last_order
        if is_numbered and order < last_order:
            return number
        history.last_seen[place] = number, order
        history.rename(student)
        is_resubmitted = is_numbered and order > last_order
        if number == history.counts or (number == last and not is_resubmitted):
            return number
        if dropped and known:
            history.doubt = "they were dropped, and have handed in other work since"
        elif number <= known and not is_resubmitted:
            history.doubt = "their earlier work has come again: a resubmission, or an old download"
        elif student.lms == "moodle" and order < last_order - CLOCK_STEP:
            history.doubt = "the files that came last are dated before the others"
        elif history.counts != last and (last or student.lms):
            history.doubt = "their work came by two ways, and either could be the later"
        elif self._lacks_an_answer(history, work):
            history.doubt = _LACKS
        history.counts = number
        return number

    def _keep(self, student: Student, work: Work, new: Version) -> tuple[History, int]:
        """Store the work, and return the number of its version, which it may have already."""
        history = self.setdefault(student, History(student))
        for number, known in enumerate(self.works(student), 1):
            if known.is_same_as(work):
                # More may have been looked for this time, or less.
                sought = list(dict.fromkeys([*known.sought, *work.sought]))
                both = replace(work, answers={**known.answers, **work.answers}, sought=sought)
                self._store.put_work(both, history.version(number).work)
                return history, number
        history.versions.append(replace(new, work=self._store.put_work(work)))
        return history, len(history.versions)

    def _lacks_an_answer(self, history: History, work: Work) -> bool:
        """One file that is sent again must not turn the marks for the others into 0."""
        had = self._store.work(history.current.work).attempts(self._asked)
        return bool(had and not work.refusal and had.keys() - work.attempts(self._asked))
