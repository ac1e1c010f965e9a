"""The search, on nanocore in the lab and on agents in a file."""

from itertools import count
from pathlib import Path

import pytest

from nanocore.audit import AgentFile, Violation, always, explore, run_case
from nanocore.audit.exploring.conversation import (
    EVERY_FAULT,
    Conversation,
    ModelReply,
    ToolCall,
    UserMessage,
)
from nanocore.audit.exploring.generating import generate
from nanocore.record import Crashed, ToolStart
from nanocore.workbook import lab

NANOCORE = AgentFile(Path(__file__).parents[3] / "examples/nanocore_agent.py")
FORGETFUL = lab.Runtime(window=lambda history: history[-2:] if len(history) < 4 else [])
QUICK = {"faults": (), "cases": 3}


@always("It is never killed")
def never_killed(run):
    yield from (Violation(crash, "It was killed.", "Do not be.") for crash in run.of(Crashed))


def test_nanocore_survives_random_cases_over_http():
    found = explore(NANOCORE, 25, seed=5)
    assert (found.cases, found.bugs) == (25, [])
    assert len(found.fired) > len(EVERY_FAULT) * 0.75


def test_failures_with_one_cause_are_reported_once_and_shrunk():
    found = explore(lab.Runtime(), 30, faults=["tool.kill", "user.long"], properties=[never_killed])
    [bug] = found.bugs
    assert found.failed > 1
    assert bug.case.messages == (UserMessage(replies=(ModelReply((ToolCall(fault="kill"),)),)),)
    assert bug.title == "never_killed is broken (shrunk, 2 messages)"
    assert run_case(lab.Runtime(), bug.case, [never_killed]).bugs[0].finding == bug.finding


def test_workers_find_what_one_process_finds():
    alone, shared = (explore(FORGETFUL, jobs=jobs, **QUICK) for jobs in (0, 2))
    assert alone.bugs
    assert [(b.case, b.finding) for b in alone.bugs] == [(b.case, b.finding) for b in shared.bugs]


def test_a_failure_that_does_not_repeat_is_called_flaky_and_left_whole():
    times = count()

    @always("It is lucky")
    def lucky(run):
        if run.of(ToolStart) and not next(times):
            yield Violation(run.of(ToolStart)[0], "Bad luck.", "Try again.")

    [bug] = explore(lab.Runtime(), properties=[lucky], **QUICK).bugs
    assert bug.status == "flaky"
    assert bug.case in [generate(f"0 {number}", (), 1) for number in range(3)]


def test_shrinking_has_a_budget():
    found = explore(FORGETFUL, shrink_seconds=-1, **QUICK)
    assert {bug.status for bug in found.bugs} == {"partly shrunk"}


def test_ctrl_c_keeps_what_was_found():
    def press_ctrl_c(found):
        if found.bugs:
            raise KeyboardInterrupt

    found = explore(FORGETFUL, 1000, faults=(), on_progress=press_ctrl_c)
    assert found.was_interrupted
    assert found.cases < 10
    assert {bug.status for bug in found.bugs} == {"not shrunk"}


def test_a_fault_counts_only_if_the_agent_met_it():
    message = UserMessage(replies=(ModelReply(fault="500"),), summaries=("empty",))
    assert [*run_case(lab.Runtime(), Conversation((message,))).fired] == ["model.500"]


def test_a_fault_that_does_not_exist_is_refused():
    with pytest.raises(ValueError, match=r"There is no fault tool\.hang\."):
        explore(lab.Runtime(), faults=["tool.hang"])
