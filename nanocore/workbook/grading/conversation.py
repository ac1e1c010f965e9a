"""Three questions for each student about their own work, with the answers, for the instructor."""

from collections.abc import Iterator, Sequence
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
from nanocore.workbook.grading.enrolment import Enrolment
from nanocore.workbook.grading.intake.answers import Work
from nanocore.workbook.grading.marking.batch import Batch
from nanocore.workbook.grading.marking.incident import IncidentQuestion
from nanocore.workbook.grading.reports.pages import render
from nanocore.workbook.grading.reports.summary import Row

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


def write_sheets(rows: Sequence[Row], enrolment: Enrolment, batch: Batch, target: Path) -> None:
    """A member who is marked apart shares their team's sheet."""
    rows = [row for row in rows if enrolment.roster.authors[row.student] == row.student]
    of_incident, runs = {}, {}
    for row in rows:
        work, dice = enrolment.work(row.student), Random(f"{batch.seed} {row.student.key}")
        of_incident[row] = list(_about_the_incident(row, work, batch, dice))
        runs[row] = _run_their_agent(row, work, batch, dice, QUESTIONS - len(of_incident[row][:2]))

    def questions(row: Row) -> list[Question]:
        own = of_incident[row]
        return [*own[:2], *_about_the_agent(batch, runs[row]), *own[2:]][:QUESTIONS]

    render("conversations.html", target, sheets=((row, questions(row)) for row in rows))


def _about_the_incident(row: Row, work: Work, batch: Batch, dice: Random) -> Iterator[Question]:
    for question in batch.assignment.questions:
        if isinstance(question, IncidentQuestion):
            files = question.choose(row.student, work.answers)
            given = files.get(answer.ANSWER)
            if case := question.case_for(row.student, given.source if given else b""):
                if not (folder := case_folder(question.folder, case.pupil.id)).is_dir():
                    return  # The key has been moved away from the cases.
                incident = Incident(folder)
                if fault := (FAULTS | dict(question.faults)).get(case.truth.fault):
                    handed_in = (files[n] for n in (answer.ANSWER, answer.SCENARIO) if n in files)
                    texts = [each.source.decode("utf-8-sig", "replace") for each in handed_in]
                    yield from _about_the_fault(incident, case, fault, "\n".join(texts))
                else:
                    yield _about_no_fault(incident, case)
                yield from _about_other_turns(incident.record, case.truth.turn, dice)


def _about_the_fault(
    incident: Incident, case: Issued, fault: Fault, handed_in: str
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
        handed_in or "They handed in neither file.",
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


def _run_their_agent(row: Row, work: Work, batch: Batch, dice: Random, count: int) -> str:
    """Start a confined run of situations from stages where they earned points. Returns its key."""
    earned = {mark.id for mark in row.marks if mark.points}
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
        checks += _CHECK.format(number=number, stage=stage, pick=pick + number)
    return batch.start(
        replace(stages[0], hidden=checks.encode()), work.answers[stages[0].id].source
    )


def _about_the_agent(batch: Batch, key: str) -> Iterator[Question]:
    result = batch.result(key)
    for failure in (check.failure for check in result.checks) if result else ():
        if failure and failure.situation:
            ask = "What does your agent do, request by request? Show me where in your code."
            yield Question(
                "Their agent", f"{failure.situation} {ask}", failure.message, failure.drawing
            )
