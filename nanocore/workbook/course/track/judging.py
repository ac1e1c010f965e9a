"""Runs a rule on the learner's agent, and words a failure with the agent's own timeline."""

import linecache
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

from nanocore.audit.drivers.simulated import SimulatedDriver
from nanocore.audit.properties import PROPERTIES, judge
from nanocore.audit.properties.run import Run
from nanocore.audit.rules.rule import Rule
from nanocore.record import Record, Request
from nanocore.record.views.conversation import message_cells
from nanocore.record.views.timeline import timeline
from nanocore.record.views.view import Cell, Table, clip, stack
from nanocore.workbook.course.kit import drawing, require, situation
from nanocore.workbook.course.kit.answer_file import AnswerFile, CheckFailed
from nanocore.workbook.course.kit.attempt import current
from nanocore.workbook.course.track.rules import RULES

BEFORE, AFTER = 16, 2  # Moments that are drawn around the wrong one.
LAST_MESSAGES = 8
WIDTH = 76
MAX_REQUESTS = 50  # For one message.


def holds(rng: Random, *names: str, streaming: bool = False) -> Record:
    """Fail the check unless the learner's agent holds each of these rules. Gives the last run."""
    record = Record(())
    for name in names:
        record = _judge(RULES[name], rng, streaming)
    return record


def _judge(rule: Rule, rng: Random, streaming: bool) -> Record:
    answer, case = current().answer, rule.case(rng)
    wanted = rule.holds_if[0].lower() + rule.holds_if[1:]
    situation(f"{rule.situation}. The rule `{rule.id}` says: {wanted}.")
    _refuse_nanocore(answer)
    # A dead agent keeps its files open, and Windows will not delete those.
    with tempfile.TemporaryDirectory(dir=".", ignore_cleanup_errors=True) as folder:
        driver = SimulatedDriver(case, answer.load, Path(folder).resolve(), MAX_REQUESTS)
        run = Run(record := driver.run())
        strays = [p.name for p in Path(folder).iterdir() if not p.name.startswith("workspace-")]
    for slip, reply in driver.slips:
        if record.of(Request):
            drawing(_Picture(record, run.number_of(reply)))
        raise slip
    current().is_located = False  # A broken rule is the whole agent's doing, and no one line's.
    verdict, own = case.assess(run)
    # An invalid request or an endless turn is the cause of whatever follows it.
    causes = judge(run, [PROPERTIES["valid_requests"], PROPERTIES["turns_end"]])
    for finding in [*causes, *filter(None, [own]), *judge(run)]:
        drawing(_Picture(record, finding.moment))
        current().why = finding.harm
        raise CheckFailed(f"{finding.reason} {finding.fix}".strip())
    if verdict.verdict == "not_applicable":
        drawing(_Picture(record, None))
        raise CheckFailed(f"Your agent never came to this situation: {verdict.reason}.")
    require(not strays, f"Your agent wrote outside its workspace: {', '.join(strays)}.")
    streams = all(request.stream for request in record.of(Request))
    require(streams or not streaming, 'From stage 4 on, every request must have "stream": true.')
    drawing("")
    return record


def _refuse_nanocore(answer: AnswerFile) -> None:
    for number, line in enumerate(linecache.getlines(answer.filename), start=1):
        if line.split()[:1] in (["from"], ["import"]) and "nanocore" in line.split()[1]:
            raise CheckFailed("This agent is your own, so it imports nothing of nanocore.", number)


@dataclass(frozen=True)
class _Picture:
    record: Record
    wrong: int | None

    def __str__(self) -> str:
        moments, at = self.record.moments, self.wrong or len(self.record.moments)
        start = max(at - BEFORE, 0)
        part = replace(self.record, moments=moments[start : at + AFTER])
        title = "Your agent, from partway through" if start else "Your agent"
        views = [timeline(part, wrong=self.wrong and at - start, title=title)]
        if self.wrong and isinstance(request := moments[at - 1], Request):
            rows = [
                [Cell(str(index)), *(Cell(clip(c.text, 200)) for c in message_cells(message))]
                for index, message in enumerate(request.messages)
            ]
            columns = ["", "role", "content", "notes"]
            views.append(
                Table(f"Request {request.number}", columns, rows[:2] + rows[2:][-LAST_MESSAGES:])
            )
        sessions = {m.turn: clip(m.session, 30) for m in part.moments if m.turn}
        whose = (f"Turn {turn} is in the session {key}." for turn, key in sessions.items())
        several = len(set(sessions.values())) > 1
        return "\n".join([stack(*views).text(WIDTH), *(whose if several else ())])
