"""COMPACT: a summary stands in for old turns, and nothing stored is deleted."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nanocore.agent.compaction import INSTRUCTION, find_cut
from nanocore.messages import AssistantMessage, UserMessage
from nanocore.pairing import find_faults
from nanocore.workbook import lab
from nanocore.workbook.lab import Crash, Reply, Scenario, ScriptedTool, Send
from tests.agent.parts import asks_for, called, logged, result_of, stored, texts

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


def test_a_failed_summary_is_not_asked_for_again_when_the_history_overflows():
    too_long = Reply(error="too long", status=400, code="context_length_exceeded")
    [turn] = run([Reply(error="no", status=400), too_long, "Hi."], Send("Hello.")).turns
    assert [INSTRUCTION in request.messages for request in turn.requests] == [True, False, False]
    assert turn.replies == ["Hi."]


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


def chat(turns):
    return [m for n in range(turns) for m in (UserMessage(f"<{n}>"), AssistantMessage("Noted."))]


def summarised(evidence):
    requests = [r for turn in evidence.turns for r in turn.requests]
    return "".join(texts(r)[0].split("S.\n")[-1] for r in requests if r.messages[0] == INSTRUCTION)


def test_many_short_turns_are_summarised_and_requests_keep_their_start():
    evidence = lab.run(Scenario(model=lambda _: "S.", steps=[Send(f"<{n}>") for n in range(100)]))
    sent = [turn.requests[-1].messages for turn in evidence.turns]
    assert sum(later[: len(earlier)] != earlier for earlier, later in pairwise(sent)) == 2
    assert all(f"<{n}>" in summarised(evidence) + repr(sent[-1]) for n in range(100))


def test_a_long_backlog_is_summarised_whole_in_one_turn():
    evidence = lab.run(
        Scenario(
            sessions={"cli:direct": chat(500)},
            compact_after_tokens=1000,
            model=lambda _: "S.",
            steps=[Send("Hi.")] * 3,
        )
    )
    assert [len(turn.requests) > 1 for turn in evidence.turns] == [True, False, False]
    seen = summarised(evidence) + repr(evidence.turns[0].requests[-1])
    assert all(f"<{n}>" in seen for n in range(500))


def small_model(request):
    if sum(len(message.content) for message in request.messages) > 1000:
        return Reply(error="too long", status=400, code="context_length_exceeded")
    if request.messages[0] == INSTRUCTION:
        return "S."
    return asks_for("a") if request.messages[-1].content == "Go." else "Done."


def overflow(*steps, history=()):
    tools, sessions = [ScriptedTool("a", "x" * 600)], {"cli:direct": history}
    return lab.run(Scenario(sessions=sessions, tools=tools, model=small_model, steps=steps))


@pytest.mark.parametrize("turns", [40, 55], ids=["after the tool", "and its summary too"])
def test_an_overflow_is_answered_after_a_summary_and_no_tool_runs_again(turns):
    evidence = overflow(Send("Go."), history=chat(turns))
    [turn] = evidence.turns
    assert (turn.replies, len(turn.tool_runs)) == (["Done."], 2)
    assert texts(turn.requests[-1]) == ["Go.", "", "x" * 600]
    assert all(f"<{n}>" in summarised(evidence) for n in range(turns))


def test_a_question_that_can_never_fit_fails_once_and_the_chat_goes_on():
    hopeless, later = overflow(Send("y" * 2000), Send("Hi."), history=chat(1)).turns
    assert (hopeless.ctx.stop_reason, len(hopeless.requests)) == ("error", 3)
    assert later.replies == ["Done."]
