"""Runs a case on the learner's agent, and words a failure with the agent's own timeline."""

import ast
import linecache
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from random import Random
from types import ModuleType, SimpleNamespace
from typing import cast

from nanocore.audit.drivers.clock import set_clock
from nanocore.audit.drivers.simulated import MAX_REQUESTS, SimulatedDriver
from nanocore.audit.properties import judge
from nanocore.audit.properties.property import Finding
from nanocore.audit.properties.run import Run
from nanocore.audit.rules.case import Case
from nanocore.audit.rules.rule import Rule
from nanocore.audit.staging.simulation import SimulatedClock
from nanocore.record import Record, Request, Sent
from nanocore.record.views.conversation import message_cells
from nanocore.record.views.timeline import timeline
from nanocore.record.views.view import Cell, Table, clip, stack
from nanocore.workbook.course.exercise import imports
from nanocore.workbook.course.kit import drawing, require, situation
from nanocore.workbook.course.kit.answer_file import AnswerFile, CheckFailed
from nanocore.workbook.course.kit.attempt import current
from nanocore.workbook.course.track.rules import RULES

BEFORE, AFTER = 16, 2  # Moments that are drawn around the wrong one.
LAST_MESSAGES = 8
WIDTH = 76
# The first stages do not ask for these, so only a rule that is about them does.
ASKED_LATER = [("stable_prefix", ""), ("nothing_forgotten", "result")]
NO_THREADS = (
    "The checks have one thread. A call that blocks, even in asyncio.to_thread, also stops the turn"
    " that it waits for. Wait with AsyncFileLock or asyncio.sleep."
)

Build = Callable[..., object]  # Takes the learner's class and its arguments, and gives an agent.


def holds(
    rng: Random, *names: str | Rule, streaming: bool = False, build: Build | None = None
) -> Record:
    """Fail the check unless the learner's agent holds each of these rules. Gives the last run."""
    record = Record(())
    for rule in (RULES[name] if isinstance(name, str) else name for name in names):
        case, wanted = rule.case(rng), rule.holds_if[0].lower() + rule.holds_if[1:]
        situation(f"{rule.situation}. The rule `{rule.id}` says: {wanted}.")
        played = play(case, build, 49 if rule.id in RULES else 200)
        run = Run(record := played.record)
        verdict, own = case.assess(run)
        others = [each for each in judge(run) if (each.property, each.kind) not in ASKED_LATER]
        # An invalid request or an endless turn is the cause of whatever follows it.
        causes = [each for each in others if each.property in ("valid_requests", "turns_end")]
        played.reject([*causes, *filter(None, [own]), *others])
        drawing(_Picture(record, None))
        never = f"Your agent never came to this situation: {verdict.reason}."
        require(verdict.verdict != "not_applicable", never)
        streams = all(request.stream for request in record.of(Request))
        require(streams or not streaming, 'From stage 4 on, every request needs "stream": true.')
        drawing("")
    return record


@dataclass(frozen=True)
class Played:
    record: Record
    slips: list[tuple[BaseException, Sent]]  # Exceptions other than TurnFailed.

    def reject(self, findings: Iterable[Finding]) -> None:
        """Fail the check with the agent's first exception, or else with the first finding."""
        for slip, reply in self.slips:
            if self.record.of(Request):
                drawing(_Picture(self.record, Run(self.record).number_of(reply)))
            current().is_located = True
            raise slip
        current().is_located = False  # A broken rule is the whole agent's doing, and no one line's.
        for finding in findings:
            drawing(_Picture(self.record, finding.moment))
            current().why = finding.harm
            raise CheckFailed(f"{finding.reason} {finding.fix}".strip())


def play(case: Case, build: Build | None = None, max_requests: int = MAX_REQUESTS) -> Played:
    """Take the learner's agent through a case, in a new workspace."""
    answer = current().answer
    _refuse_nanocore(answer)

    def load() -> ModuleType:
        # A copy of the clock can be read, and `time.sleep` does not move it.
        clock = SimpleNamespace(now=driver.clock.now, monotonic=driver.clock.monotonic, elapsed=0)
        set_clock(module := answer.load(), cast(SimulatedClock, clock))
        if not build:
            return module
        vars(built := ModuleType("built")).update(vars(module), Agent=partial(build, module.Agent))
        return built

    # A dead agent keeps its files open, and Windows will not delete those.
    with tempfile.TemporaryDirectory(dir=".", ignore_cleanup_errors=True) as folder:
        driver: SimulatedDriver = SimulatedDriver(case, load, Path(folder).resolve(), max_requests)
        current().why = NO_THREADS  # Shown only if the run never ends.
        played, current().why = Played(driver.run(), driver.slips), ""
        strays = [p.name for p in Path(folder).iterdir() if not p.name.startswith("workspace-")]
    require(not strays, f"Your agent wrote outside its workspace: {', '.join(strays)}.")
    return played


@cache
def _refuse_nanocore(answer: AnswerFile) -> None:
    source = "".join(linecache.getlines(answer.filename))
    for node in ast.walk(ast.parse(source)) if "nanocore" in source else ():
        match node:
            case ast.Call(func, [ast.Constant(str(module)), *_]) if "import" in ast.unparse(func):
                modules = [module]
            case _:
                modules = [*imports([node])]
        if any(module.partition(".")[0] == "nanocore" for module in modules):
            message = "This agent is your own, so it imports nothing of nanocore."
            raise CheckFailed(message, getattr(node, "lineno", 0))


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
