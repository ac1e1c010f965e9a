"""Marks each student's answer to their own incident, by the instructor's key."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from nanocore.workbook.course.incidents import answer
from nanocore.workbook.course.incidents.classes import Issued, Key
from nanocore.workbook.course.incidents.faults import Fault
from nanocore.workbook.course.incidents.folder import HANDED_IN
from nanocore.workbook.course.incidents.own_faults import known, read_faults
from nanocore.workbook.grading.intake.answers import Chosen, Wanted
from nanocore.workbook.grading.intake.names import Names
from nanocore.workbook.grading.intake.students import Student
from nanocore.workbook.grading.marking.data import DataQuestion
from nanocore.workbook.grading.marking.marks import Mark
from nanocore.workbook.grading.options import INCIDENT

WORTH = sum(answer.POINTS.values())


@dataclass(frozen=True)
class IncidentQuestion(DataQuestion):
    cases: Mapping[str, Issued] = field(compare=False)
    faults: Mapping[str, Fault] = field(compare=False)
    folder: Path  # That of the key, and of the cases.

    @classmethod
    def load(cls, path: Path) -> "IncidentQuestion":
        key = Key.read(path)
        faults, folder = read_faults(key.own_faults), path if path.is_dir() else path.parent
        return cls(INCIDENT, "Your incident", WORTH, key.cases, faults, folder)

    def wanted(self) -> tuple[Wanted, ...]:
        first = Wanted(answer.ANSWER, ("answer",), (".toml",), HANDED_IN, _is_untouched)
        both = first, Wanted(answer.SCENARIO, ("scenario",), (".json",), HANDED_IN)
        return tuple(replace(each, max_bytes=answer.MAX_BYTES, keeps_all=True) for each in both)

    def choose(self, student: Student, files: Mapping[str, Chosen]) -> Mapping[str, Chosen]:
        """Of answers to several cases, the one to their own, with the scenario beside it."""
        first, scenario = files.get(answer.ANSWER), files.get(answer.SCENARIO)
        if not first or not first.others:
            return files
        cases = {each: self.cases_for(student, each.source) for each in (first, *first.others)}
        theirs = [each for each, (named, own) in cases.items() if named and named is own]
        if len({each.source for each in theirs}) != 1:
            return files
        folder = PurePosixPath(theirs[0].file).parent
        scenarios = (scenario, *scenario.others) if scenario else ()
        beside = [each for each in scenarios if PurePosixPath(each.file).parent == folder]
        chosen = {answer.ANSWER: Chosen(theirs[0].file, theirs[0].source)}
        if len({each.source for each in beside}) == 1:
            chosen[answer.SCENARIO] = Chosen(beside[0].file, beside[0].source)
        return {**files, **chosen}

    def cases_for(self, student: Student, source: bytes) -> tuple[Issued | None, Issued | None]:
        """The case that an answer names, and the student's own."""
        tag = _read(source).case
        named = next((case for case in self.cases.values() if case.tag == tag), None)
        return named, self._case_of(student, named)

    def mark(self, begun: Mark, student: Student, files: Mapping[str, Chosen]) -> Mark:
        source, scenario = files[answer.ANSWER].source, files.get(answer.SCENARIO)
        tag, (named, own) = _read(source).case, self.cases_for(student, source)
        advice = f"Add {json.dumps(student.label, ensure_ascii=False)} to its `names` in the key"
        concerns = begun.concerns
        if not own:
            clue = f" The answer is to the case of {named.pupil.id}." if named else ""
            concerns += (f"It is not known which case is theirs.{clue} {advice}, and run again.",)
            return replace(begun, reason="Your instructor has yet to mark this.", concerns=concerns)
        if tag and tag != own.tag:
            whose = f"the case of {named.pupil.id}" if named else "a case that is not in the key"
            concerns += (f"The answer is to {whose}, and was marked against their own.",)
            concerns += (f"Is that case theirs? {advice}.",) if named else ()
        with known(self.faults):
            parts = answer.mark(own.truth, source, scenario.source if scenario else b"")
        earned = sum(part.points for part in parts)
        lost = (f"{p.name.title()}: {p.comment}" for p in parts if p.comment and not p.is_right)
        points, reason = round(self.worth * earned / WORTH, 2), " ".join(lost)
        mark = replace(begun, points=points, reason=reason, concerns=concerns, ending="finished")
        return replace(mark, status="passed" if earned == WORTH else "failed")

    def _case_of(self, student: Student, named: Issued | None) -> Issued | None:
        """Who handed it in decides, not what it says. Moodle's ids differ between assignments."""
        names, by_id = Names([student]), self.cases.get(student.id)
        # A label tells namesakes apart, so the instructor's word on one settles it.
        told = [case for case in self.cases.values() if student.label in case.pupil.names]
        if len(told) == 1 and student.id:
            return told[0]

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
