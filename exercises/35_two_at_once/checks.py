import asyncio
import time
from dataclasses import replace

import filelock  # The answer will, and an import is slower there.

from nanocore import Reply
from nanocore.audit import rule
from nanocore.workbook.course.kit import points
from nanocore.workbook.course.track import Unmet, answered, holds, keeps_stages, mentions, new_part


@rule(
    "Two messages come during a turn that takes 100 seconds",
    "Both wait for it, and then take their turns",
    about=["nothing_forgotten"],
    harm="A message is turned away, or answered without the turn that it had to wait for.",
)
def long_wait(case):
    slow = case.ask(Reply(first := case.answer(), seconds=100))
    waiting = {case.ask(answer := case.answer()): answer for _ in range(2)}
    case.steps[:2] = [replace(send, wait=False) for send in case.steps[:2]]

    def expect(trial):
        requests = [trial.went_on(question, "a slow turn")[0] for question in waiting]
        for request, (question, answer) in zip(requests, waiting.items(), strict=True):
            answered(trial, question, answer)
            if not mentions(request, slow, first):
                raise Unmet(request, "This was asked without the exchange that came before it.")
        if not mentions(last := max(requests, key=lambda request: request.number), *waiting):
            raise Unmet(last, "The two messages that waited did not take turns with each other.")

    return expect


@points(2)
def test_no_exchange_is_lost(answer, rng):
    """After two messages that overlapped, a request has both exchanges."""
    holds(rng, "two_at_once")


@points(3)
def test_a_session_takes_turns(answer, rng, monkeypatch):
    """A message waits for its session's turn in progress, and for no other session's."""
    holds(rng, "takes_turns")

    def on_simulated_time(Agent, **given):  # So that a lock's timeout can run out.
        monkeypatch.setattr(time, "perf_counter", asyncio.get_running_loop().time)
        return Agent(**given)

    holds(rng, long_wait, build=on_simulated_time)


@points(1)
def test_earlier_stages_still_hold(answer, rng):
    """With its lock, the agent keeps the rules of exercises 31 to 34."""
    with new_part():
        holds(rng, "two_at_once")
    keeps_stages(rng, 5)
