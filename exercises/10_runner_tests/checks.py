from contextvars import ContextVar

import pytest
import runners

from nanocore import log
from nanocore.agent.runner import AgentRunner
from nanocore.workbook import lab
from nanocore.workbook.course.kit import Suite, points, require, situation

LENT = ContextVar("lent", default=False)


def lent(make_runner):
    """A `make_runner` whose runners alone may use the real one. A test has to go through it."""

    def make(provider):
        async def run(spec):
            token = LENT.set(True)
            try:
                with log.with_logger(log.discard):  # Or a failed request is reported on stderr.
                    return await make_runner(provider).run(spec)
            finally:
                LENT.reset(token)

        return runners.Runner(run)

    return make


@pytest.fixture
def suite(answer, monkeypatch):
    # forbid() cannot serve here: a test reaches the real runner through every subject.
    real_run = AgentRunner.run

    async def run(self, spec):
        require(LENT.get(), "It uses a runner of its own. Test what `make_runner` gives you.")
        return await real_run(self, spec)

    monkeypatch.setattr(AgentRunner, "run", run)
    return Suite(answer, "make_runner", lent(runners.real), run=lab.simulate)


def catches_all(suite, rule):
    faults = runners.FAULTS[rule]
    for number, (what, fault) in enumerate(faults.items(), 1):
        situation(f"This is fault {number} of {len(faults)} against rule {rule}.")
        suite.must_catch(lent(fault), f"a runner that {what}")


@points(2)
def test_right_runners_pass(suite):
    """Your tests pass on any runner that keeps the contract, and fail on one that does nothing."""
    suite.must_pass(what="the real runner")
    situation("This runner keeps the contract, but has its own wording where that is allowed.")
    suite.must_pass(lent(runners.rewritten), "a harmless rewrite")
    situation("This runner gives an empty result at once.")
    suite.must_catch(lent(runners.idle), "a runner that never asks the model")


@points(1)
def test_rule_1_is_held(suite):
    """Your tests hold rule 1: an answer ends the run."""
    catches_all(suite, 1)


@points(1)
def test_rule_2_is_held(suite):
    """Your tests hold rule 2: each call runs its tool exactly once, with its arguments."""
    catches_all(suite, 2)


@points(2)
def test_rule_3_is_held(suite):
    """Your tests hold rule 3: each request holds the whole conversation."""
    catches_all(suite, 3)


@points(2)
def test_rule_4_is_held(suite):
    """Your tests hold rule 4: a tool that raises does not end anything."""
    catches_all(suite, 4)


@points(1)
def test_rule_5_is_held(suite):
    """Your tests hold rule 5: new_messages is exactly what the run added."""
    catches_all(suite, 5)


@points(1)
def test_rule_6_is_held(suite):
    """Your tests hold rule 6: usage is the sum over all requests."""
    catches_all(suite, 6)


@points(2)
def test_rule_7_is_held(suite):
    """Your tests hold rule 7: there is a limit on iterations."""
    catches_all(suite, 7)


@points(1)
def test_rule_8_is_held(suite):
    """Your tests hold rule 8: a refused request is a result."""
    catches_all(suite, 8)
