"""Every version of each student's work, and which one counts.

No version is ever deleted. Where the order of two is not known, the instructor says which counts.
"""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from nanocore.errors import NanocoreError
from nanocore.workbook.grading.intake.answers import Work
from nanocore.workbook.grading.intake.students import Student
from nanocore.workbook.grading.marking.store import Store

CLOCK_STEP = 2  # Seconds. A zip keeps its files' times no more exactly.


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

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "History":
        student, versions = Student(**data["student"]), [Version(**v) for v in data["versions"]]
        return cls(student, versions, data["counts"], data["doubt"], data["last_seen"])

    def version(self, number: int) -> Version:
        if not 0 < number <= len(self.versions):
            raise NanocoreError(
                f"{self.student.label} has versions 1 to {len(self.versions)}, and no {number}."
            )
        return self.versions[number - 1]

    @property
    def current(self) -> Version:
        return self.version(self.counts)

    def use(self, number: int) -> None:
        self.version(number)
        self.counts, self.doubt = number, ""

    def rename(self, student: Student) -> None:
        """Earlier names still find them, in the instructor's files and in commands."""
        former = {self.student.name, *self.student.former} - {student.name}
        self.student = replace(student, former=sorted(former))


class Histories(dict[Student, History]):
    def __init__(self, store: Store) -> None:
        self._store = store
        histories = map(History.from_json, store.recall("history").values())
        super().__init__((history.student, history) for history in histories)

    def save(self) -> None:
        self._store.remember("history", {s: asdict(history) for s, history in self.items()})

    def students(self) -> list[Student]:
        return [replace(each.student, late=each.current.late) for each in self.values()]

    def work_id(self, student: Student | None) -> int:
        """That of the version that counts, or 0 if there is none."""
        return self[student].current.work if student and student in self else 0

    def works(self, student: Student) -> Iterator[Work]:
        versions = self[student].versions if student in self else []
        return (self._store.work(version.work) for version in versions)

    def keep(
        self, student: Student, source: str, work: Work, *, is_loose: bool = False
    ) -> tuple[History, int]:
        """Store the work, and return the number of its version, which it may have already."""
        history = self.setdefault(student, History(student))
        for number, known in enumerate(self.works(student), 1):
            if known.is_same_as(work):
                # More may have been looked for this time, or less.
                sought = list(dict.fromkeys([*known.sought, *work.sought]))
                both = replace(work, answers={**known.answers, **work.answers}, sought=sought)
                self._store.put_work(both, history.version(number).work)
                return history, number
        id = self._store.put_work(work)
        history.versions.append(Version(id, source, student.late, is_loose))
        return history, len(history.versions)

    def take(self, student: Student, source: str, work: Work, order: float, dropped: bool) -> int:
        """Take in what a download or a folder has for a student, and return its version."""
        known = len(self[student].versions) if student in self else 0
        history, number = self.keep(student, source, work)
        place = student.lms or source
        last, last_order = history.last_seen.get(place, (0, 0))
        is_numbered = student.lms == "canvas" and order and last_order
        if is_numbered and order < last_order:
            return number
        history.last_seen[place] = number, order
        history.rename(student)
        if number in (last, history.counts):
            return number
        if dropped and known:
            history.doubt = "they were dropped, and have handed in other work since"
        elif number <= known and not (is_numbered and order > last_order):
            history.doubt = "their earlier work has come again: a resubmission, or an old download"
        elif student.lms == "moodle" and order < last_order - CLOCK_STEP:
            history.doubt = "the files that came last are dated before the others"
        elif history.counts != last and (last or student.lms):
            history.doubt = "their work came by two ways, and either could be the later"
        history.counts = number
        return number
