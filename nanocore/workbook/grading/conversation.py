"""Three questions for each student about their own work, with the answers, for the instructor."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

from nanocore.record import Record, Request
from nanocore.record.views.timeline import around, timeline
from nanocore.workbook.course.incidents import Incident, answer
from nanocore.workbook.course.incidents.classes import Issued, case_folder
from nanocore.workbook.course.incidents.faults import FAULTS, Fault
from nanocore.workbook.course.incidents.promises import RULES
from nanocore.workbook.course.track.questions import WIDTH, what_happened
from nanocore.workbook.grading.intake.answers import Work
from nanocore.workbook.grading.intake.students import Student
from nanocore.workbook.grading.marking.batch import Batch
from nanocore.workbook.grading.marking.incident import IncidentQuestion
from nanocore.workbook.grading.marking.marks import Grade
from nanocore.workbook.grading.reports.pages import render

QUESTIONS = 3
_TRACK = b"nanocore.workbook.course.track"  # What the checks of a stage import.
_CHECK = """
@points(1)
def test_question_{number}(answer, rng):
    "A question."
    ask(rng, {stage}, {pick})
"""
_IMPORTS = """\
from nanocore.workbook.course.kit import points
from nanocore.workbook.course.track.questions import ask
"""


@dataclass(frozen=True)
class Question:
    about: str
    ask: str
    answer: str
    evidence: str


def write_sheets(
    grades: Sequence[Grade], work_of: Callable[[Student], Work], batch: Batch, out: Path
) -> str:
    """Returns a note for the instructor."""
    begun, sheets = [], []
    for grade in grades:
        work, dice = work_of(grade.student), Random(f"{batch.seed} {grade.student.key}")
        own = list(_about_the_incident(grade.student, work, batch, dice))
        begun.append((grade, own, _run_agent(grade, work, batch, dice, QUESTIONS - len(own[:2]))))
    for grade, own, run in begun:
        sheets.append((grade, [*own[:2], *_about_the_agent(batch, run), *own[2:]][:QUESTIONS]))
    render("conversations.html", path := out / "conversations.html", sheets=sheets)
    short = sum(len(questions) < QUESTIONS for _, questions in sheets)
    why = f" {short} of {len(sheets)} have too few: they come from an incident or the build track."
    return f"The questions to ask each student are in {path}.{why if short else ''}"


def _about_the_incident(who: Student, work: Work, batch: Batch, dice: Random) -> Iterator[Question]:
    for question in (q for q in batch.assignment.questions if isinstance(q, IncidentQuestion)):
        files = question.choose(who, work.answers)
        given = files.get(answer.ANSWER)
        _, case = question.cases_for(who, given.source if given else b"")
        if not case or not (folder := case_folder(question.folder, case.pupil.id)).is_dir():
            return  # The key may have been moved away from the cases.
        incident = Incident(folder)
        if fault := (FAULTS | dict(question.faults)).get(case.truth.fault):
            handed_in = (files[name] for name in (answer.ANSWER, answer.SCENARIO) if name in files)
            texts = [each.source.decode("utf-8-sig", "replace") for each in handed_in]
            yield from _about_the_fault(incident, case, fault, "\n".join(texts))
        else:
            yield _about_no_fault(incident, case)
        yield from _about_other_turns(incident.record, case.truth.turn, dice)


def _about_the_fault(
    incident: Incident, case: Issued, fault: Fault, said: str
) -> Iterator[Question]:
    at = case.truth.first[fault.rule][0]
    yield Question(
        "Their incident",
        "Show me where it first goes wrong. What should have happened there?",
        f"At #{at}: {case.truth.why} The rule `{fault.rule}` is: {RULES[fault.rule].wording}.",
        f"{incident.complaint}\n\n{around(incident.record, at).text(WIDTH)}",
    )
    yield Question(
        "Their scenario",
        "Which steps of your scenario bring the fault out? What mistake in the code would do that?",
        f"What it takes: {fault.episode.__doc__} The mistake: {fault.part.__doc__}",
        said or "They handed in neither file.",
    )


def _about_no_fault(incident: Incident, case: Issued) -> Question:
    return Question(
        "Their incident",
        f"“{incident.complaint}” Show me what they mean. Is the runtime to blame, and why?",
        f"It is not. See turn {case.truth.turn}: {case.truth.why}",
        timeline(incident.record, turn=case.truth.turn, numbers=True).text(WIDTH),
    )


def _about_other_turns(record: Record, told: int, dice: Random) -> Iterator[Question]:
    """Those with several requests come first, as there is more to explain."""
    turns = [(number, turn) for number, turn in record.turns.items() if number != told]
    dice.shuffle(turns)
    for number, turn in sorted(turns, key=lambda each: len(each[1].of(Request)) < 2)[:2]:
        yield Question(
            "Their incident",
            f"Open turn {number} of your evidence. Why was each request made, and what was in it?",
            f"Turn {number}: {what_happened(turn)}",
            timeline(record, turn=number, numbers=True).text(WIDTH),
        )


def _run_agent(grade: Grade, work: Work, batch: Batch, dice: Random, count: int) -> str:
    """Start a confined run of situations from stages where they earned points. Returns its key."""
    earned = {mark.id for mark in grade.marks if mark.points}
    stages = [
        question
        for question in batch.assignment.exercises
        if _TRACK in question.files["checks.py"] and question.id in earned & work.answers.keys()
    ]
    if not stages:
        return ""
    dice.shuffle(stages)
    checks, pick = _IMPORTS, dice.randrange(1000)
    for number in range(count):
        exercise = stages[number % len(stages)].exercise
        stage = batch.assignment.book.stages(exercise).index(exercise) + 1
        stage = max(1, stage - number // len(stages))  # One stage may have too few situations.
        checks += _CHECK.format(number=number, stage=stage, pick=pick + number)
    question = replace(stages[0], hidden=checks.encode())
    return batch.start(question, work.answers[question.id].source)


def _about_the_agent(batch: Batch, key: str) -> Iterator[Question]:
    result = batch.result(key)
    for failure in (check.failure for check in result.checks) if result else ():
        if failure and failure.situation:
            ask = "What does your agent do, request by request? Show me where in your code."
            ask = f"{failure.situation} {ask}"
            yield Question("Their agent", ask, failure.message, failure.drawing)
