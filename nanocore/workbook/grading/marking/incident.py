"""Marks each student's answer to their own incident, by the instructor's key."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from nanocore.workbook.course.incidents import answer
from nanocore.workbook.course.incidents.classes import Issued, Key
from nanocore.workbook.course.incidents.folder import HANDED_IN
from nanocore.workbook.grading.intake.answers import Chosen, Wanted
from nanocore.workbook.grading.intake.names import Names
from nanocore.workbook.grading.intake.students import Student
from nanocore.workbook.grading.marking.data import INCIDENT, DataQuestion
from nanocore.workbook.grading.marking.marks import Mark

WORTH = sum(answer.POINTS.values())


@dataclass(frozen=True)
class IncidentQuestion(DataQuestion):
    cases: Mapping[str, Issued] = field(compare=False)

    @classmethod
    def load(cls, key: Path) -> "IncidentQuestion":
        return cls(INCIDENT, "Your incident", WORTH, Key.read(key).cases)

    def wanted(self) -> tuple[Wanted, ...]:
        size = answer.MAX_BYTES
        return (
            Wanted(answer.ANSWER, ("answer",), (".toml",), HANDED_IN, _is_untouched, size),
            Wanted(answer.SCENARIO, ("scenario",), (".json",), HANDED_IN, max_bytes=size),
        )

    def mark(self, begun: Mark, student: Student, files: Mapping[str, Chosen], seed: int) -> Mark:
        source, scenario = files[answer.ANSWER].source, files.get(answer.SCENARIO)
        tag = _read(source).case
        named = next((case for case in self.cases.values() if case.tag == tag), None)
        concerns = begun.concerns
        if not (own := self._case_of(student, named)):
            clue = f" The answer is to the case of {named.pupil.id}." if named else ""
            advice = (
                f"Add {student.name!r} to the `names` of their case, and of no other, in the key."
            )
            concerns += (f"It is not known which case is theirs.{clue} {advice}",)
            return replace(begun, reason="Your instructor has yet to mark this.", concerns=concerns)
        if tag and tag != own.tag:
            whose = f"the case of {named.pupil.id}" if named else "a case that is not in the key"
            concerns += (f"The answer is to {whose}, and was marked against their own.",)
        parts = answer.mark(own.truth, source, scenario.source if scenario else b"")
        earned = sum(part.points for part in parts)
        lost = (f"{p.name.title()}: {p.comment}" for p in parts if p.comment and not p.is_right)
        return replace(
            begun,
            status="passed" if earned == WORTH else "failed",
            points=round(self.worth * earned / WORTH, 2),
            reason=" ".join(lost),
            concerns=concerns,
            ending="finished",
        )

    def _case_of(self, student: Student, named: Issued | None) -> Issued | None:
        """Who handed it in decides, not what it says. Moodle's ids differ between assignments."""
        names, by_id = Names([student]), self.cases.get(student.id)

        def is_theirs(case: Issued) -> bool:
            return any(map(names.find, case.pupil.names)) or (
                case is not by_id and bool(names.find(case.pupil.id))
            )

        if by_id and (by_id is named or not by_id.pupil.names or is_theirs(by_id)):
            return by_id
        theirs = [*filter(is_theirs, self.cases.values())]
        return theirs[0] if len(theirs) == 1 else None


def _read(source: bytes) -> answer.Diagnosis:
    with suppress(answer.Mistake):
        return answer.read_answer(source)
    return answer.Diagnosis(rule="?")


def _is_untouched(source: bytes) -> bool:
    found = _read(source)
    return not (found.rule or found.moment)
