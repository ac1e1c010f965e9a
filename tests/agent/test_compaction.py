"""COMPACT: a summary stands in for old turns, and nothing stored is deleted."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nanocore.agent.compaction import find_cut
from nanocore.messages import AssistantMessage, UserMessage
from nanocore.pairing import find_faults
from nanocore.workbook import lab
from nanocore.workbook.lab import Crash, Reply, Scenario, Send
from tests.agent.parts import called, logged, result_of, stored, texts

OLD = [UserMessage("Read it."), called("a"), result_of("a", "x" * 800), AssistantMessage("Read.")]
HISTORY = [*OLD, UserMessage("Thanks."), AssistantMessage("Welcome.")]


def run(model, *steps, budget=100):
    sessions = {"cli:direct": HISTORY}
    return lab.run(
        Scenario(sessions=sessions, compact_after_tokens=budget, model=model, steps=steps)
    )


def test_under_the_budget_nothing_is_summarised():
    assert len(run(["Hi."], Send("Hello."), budget=1000).turns[0].requests) == 1


def test_the_summary_replaces_the_old_turns_in_requests_but_not_in_the_file():
    evidence = run(["It was read.", "1", "2"], Send("One."), Crash(), Send("Two."))
    [request] = evidence.turns[1].requests
    assert request.messages[0].content.endswith("It was read.")
    assert texts(request) == ["Thanks.", "Welcome.", "One.", "1", "Two."]
    assert stored(evidence) == [m.content for m in HISTORY] + ["One.", "1", "Two.", "2"]


def test_a_later_summary_builds_on_the_earlier_one():
    evidence = run(["Summary one.", "y" * 800, "Summary two.", "2"], Send("One."), Send("Two."))
    summarising, asking = evidence.turns[1].requests
    assert texts(summarising)[0].startswith("Summary so far: Summary one.")
    assert texts(asking) == ["Two."]


@pytest.mark.parametrize(
    "bad", [Reply(error="no", status=400), Reply(" "), Reply("It w", finish_reason="length")]
)
def test_a_failed_summary_does_not_fail_the_turn(bad):
    evidence = run([bad, "Hi."], Send("Hello."))
    assert texts(evidence.turns[0].requests[1]) == [m.content for m in HISTORY] + ["Hello."]
    assert evidence.turns[0].replies == ["Hi."]
    assert len(logged(evidence, "nanocore.compact.failed")) == 1


def test_a_command_never_waits_for_a_summary():
    assert run([], Send("/help")).turns[0].requests == []


@given(st.lists(st.integers(0, 400), min_size=1, max_size=8), st.integers(1, 500))
def test_the_cut_never_parts_a_call_from_its_result(sizes, budget):
    history = []
    for number, size in enumerate(sizes):
        history += [UserMessage("Go."), called(f"t{number}"), result_of(f"t{number}", "x" * size)]
    cut = find_cut(history, budget)
    assert cut > 0
    assert find_faults(history[:cut]) == find_faults(history[cut:]) == []
