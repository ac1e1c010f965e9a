"""Runs a rule on the learner's agent, and words a failure with the agent's own timeline."""

import linecache
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

from nanocore.audit.rules import Rule, Verdict
from nanocore.record import Failure, Record, Request, Sent
from nanocore.record.views.conversation import message_cells
from nanocore.record.views.timeline import timeline
from nanocore.record.views.view import Cell, Table, clip, stack
from nanocore.workbook.course.kit import drawing, require, situation
from nanocore.workbook.course.kit.answer_file import AnswerFile, CheckFailed
from nanocore.workbook.course.kit.attempt import current
from nanocore.workbook.course.track.driver import MAX_REQUESTS, OwnAgentDriver
from nanocore.workbook.course.track.rules import RULES

BEFORE, AFTER = 16, 2  # Moments that are drawn around the wrong one.
LAST_MESSAGES = 8
WIDTH = 76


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
        driver = OwnAgentDriver(case, answer.load, Path(folder).resolve())
        record = driver.run()
        strays = [p.name for p in Path(folder).iterdir() if not p.name.startswith("workspace-")]
    verdict = case.judge(record)
    if driver.slip:
        if record.of(Request):
            drawing(_Picture(record, record.number_of(record.of(Sent)[-1])))
        raise driver.slip
    current().is_located = False  # A broken rule is the whole agent's doing, and no one line's.
    if driver.ran_away:
        reason = f"One message has cost {MAX_REQUESTS} requests, and the agent is still asking."
        verdict = Verdict("broken", reason, record.number_of(record.of(Request)[-1]))
    if verdict.verdict != "holds":
        verdict = _refused_request(record) or verdict
    drawing(_Picture(record, verdict.moment))
    if verdict.verdict == "not_applicable":
        raise CheckFailed(f"Your agent never came to this situation: {verdict.reason}.")
    if verdict.verdict == "broken":
        current().why = rule.harm
        raise CheckFailed(verdict.reason)
    require(not strays, f"Your agent wrote outside its workspace: {', '.join(strays)}.")
    streams = all(request.stream for request in record.of(Request))
    require(streams or not streaming, 'From stage 4 on, every request must have "stream": true.')
    drawing("")
    return record


def _refused_request(record: Record) -> Verdict | None:
    """A request that the provider could not even read is the cause of whatever follows."""
    unread = {request.number for request in record.of(Request) if not request.messages}
    for failure in record.of(Failure):
        if failure.number in unread:
            reason = f"The provider could not read your request: {failure.error}"
            return Verdict("broken", reason, record.number_of(failure))
    return None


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
