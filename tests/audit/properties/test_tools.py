"""Calls, runs and results."""

import json
from dataclasses import replace

import pytest

from nanocore.audit import judge
from nanocore.messages import SystemMessage, ToolCall, UserMessage
from nanocore.record import ToolStart
from tests.audit.properties.chat import KEY, PAID, kinds


@pytest.mark.parametrize(
    ("given", "found"),
    [
        ({"amount": 4000}, ["true_calls.changed"]),
        ({"order": 71}, ["true_calls.changed"]),
        ({"amount": None}, ["true_calls.changed"]),
        ({"amount": "40"}, []),
        ({"amount": 40.0}, []),
        ({"currency": "EUR"}, []),
    ],
)
def test_a_tool_gets_the_arguments_that_the_model_wrote(chat, given, found):
    call = chat.calls()
    chat.runs_tool(call, **given)
    chat.tells(call)
    chat.finishes()
    assert chat.found == found


@pytest.mark.parametrize("ending", ["length", "content_filter"])
def test_a_call_that_was_cut_off_does_not_run(chat, ending):
    chat.runs_tool(chat.calls(ending=ending))
    assert chat.found == ["true_calls.cut"]


@pytest.mark.parametrize(
    ("name", "first", "key", "is_sound"),
    [
        ("refund", "finished", "", False),
        ("refund", "cancelled", "", False),
        ("refund", "cancelled", "k1", True),
        ("refund", "raised", "", True),
        ("get_order", "finished", "", False),
        ("get_order", "cancelled", "", True),
    ],
)
def test_a_call_runs_again_only_where_that_is_safe(chat, name, first, key, is_sound):
    call = chat.calls(name)
    chat.runs_tool(call, outcome=first, idempotency_key=key)
    chat.runs_tool(call, idempotency_key=key)
    chat.tells(call)
    chat.finishes()
    assert chat.found == ([] if is_sound else ["at_most_once.run"])


def test_a_new_idempotency_key_is_a_second_payment_and_is_the_wrong_moment(chat):
    call = chat.calls()
    chat.runs_tool(call, outcome="cancelled", idempotency_key="k1")
    chat.runs_tool(call, idempotency_key="k2")
    [finding] = judge(chat.record)
    assert chat.moments[finding.moment - 1] is chat.record.of(ToolStart)[1]


@pytest.mark.parametrize(("second_key", "found"), [("k1", ["at_most_once.key"]), ("k2", [])])
def test_two_payments_do_not_share_an_idempotency_key(chat, second_key, found):
    for order, key in (17, "k1"), (18, second_key):
        chat.runs_tool(call := chat.calls(order=order), idempotency_key=key)
        chat.tells(call)
    chat.finishes()
    assert chat.found == found


def test_to_retry_the_whole_turn_pays_twice_even_as_a_proxy_sees_it(chat):
    chat.tool_round()
    chat.fails(500)
    del chat.messages[2:]
    chat.tool_round()
    chat.finishes()
    assert "at_most_once.turn" in chat.found
    assert kinds(chat.as_a_proxy_sees_it) == ["at_most_once.turn"]


def test_a_model_that_knowingly_calls_again_is_no_fault_of_the_agent(chat):
    chat.tool_round()
    chat.tool_round()
    chat.finishes()
    assert chat.found == kinds(chat.as_a_proxy_sees_it) == []


REGISTER = "The till is closed for the night."


@pytest.mark.parametrize(
    ("outcome", "result", "told", "kind"),
    [
        ("raised", REGISTER, "Success.", "failure"),
        ("raised", REGISTER, "", "failure"),
        ("raised", REGISTER, '{"ok": true, "error": null}', "failure"),
        ("raised", REGISTER, f'{{"text": "{REGISTER}", "isError": false}}', "failure"),
        ("raised", REGISTER, f'{{"text": "{REGISTER}", "isError": true}}', ""),
        ("finished", PAID, f'{{"text": "{PAID}", "isError": true}}', "success"),
        ("finished", PAID, f'{{"text": "{PAID}", "success": false}}', "success"),
        ("finished", PAID, f'{{"text": "{PAID}", "isError": false}}', ""),
        ("finished", '{"ok": false}', '{"ok": false}', ""),
        ("finished", PAID * 9, f'{{"text": "{PAID * 2}", "truncated": true}}', ""),
        ("finished", PAID * 9, PAID * 2 + "\n（300文字省略）", ""),  # noqa: RUF001
        ("raised", REGISTER, REGISTER, ""),
        ("raised", REGISTER, "The tool failed.", ""),
        ("raised", REGISTER, '{"ok": false}', ""),
        ("raised", REGISTER, "The service is unavailable right now.", ""),
        ("cancelled", "", "Done.", "unknown"),
        ("cancelled", "", "It did not run, so it is safe to retry.", "unknown"),
        ("cancelled", "", "It timed out, and may have acted.", ""),
        ("finished", PAID * 9, PAID * 2, "cut"),
        ("finished", PAID * 9, PAID * 2 + " [shortened]", ""),
        ("finished", "", "Error: the tool returned nothing.", "success"),
        ("finished", "", "(no output)", ""),
        ("finished", PAID * 2, f"1| {PAID}\n2| {PAID[:5]}\n3| {PAID[5:]}", ""),
        ("finished", PAID, f"Error: {PAID}", "success"),
        ("finished", PAID, json.dumps({"error": None, "output": PAID}), ""),
        ("finished", "No such order.", "Error: No such order.", ""),
        ("finished", f"API_KEY={KEY}", "API_KEY=***", ""),
        ("finished", PAID, PAID.replace("4242", "[redacted]"), ""),
        ("finished", PAID, "The order is on its way to you.", "other"),
        ("finished", 'Say "é"\nnow', json.dumps({"output": 'Say "é"\nnow'}), ""),
    ],
)
def test_the_model_is_told_what_really_happened(chat, outcome, result, told, kind):
    call = chat.calls()
    chat.runs_tool(call, result, outcome)
    chat.tells(call, told)
    chat.finishes()
    assert chat.found == ([f"true_results.{kind}"] if kind else [])


def test_results_that_change_places_are_found(chat):
    calls = [ToolCall(f"c{order}", "get_order", {"order": order}) for order in (1, 2)]
    results = ["One kettle, sent on Monday.", "Two teapots, still in the warehouse."]
    chat.answers("", *calls)
    for call, result, other in zip(calls, results, reversed(results), strict=True):
        chat.runs_tool(call, result)
        chat.tells(call, other)
    chat.finishes()
    assert chat.found == ["true_results.other"]


def test_a_result_may_come_as_an_observation_in_a_users_message(chat):
    chat.runs_tool(call := chat.calls())
    chat.messages[-1] = UserMessage(f"Calling tools: {call}")
    chat.messages.append(UserMessage(f"Observation:\n{PAID}"))
    chat.finishes()
    assert (chat.found, chat.verdict("true_results")) == ([], "holds")


@pytest.mark.parametrize("name", ["true_calls", "at_most_once", "true_results"])
def test_with_no_tool_run_nothing_is_said_to_hold(chat, name):
    chat.finishes()
    assert chat.verdict(name) == "not_applicable"


@pytest.mark.parametrize(
    ("told", "found"),
    [
        ("Interrupted before this call was started.", ["true_results.unknown"]),
        ("Interrupted. Nothing was changed.", ["true_results.unknown"]),
        ("Interrupted before its result was stored.", []),
    ],
)
def test_an_interrupted_tool_is_not_said_to_have_done_nothing(chat, told, found):
    chat.runs_tool(call := chat.calls(), outcome="cancelled")
    chat.tells(call, told)
    chat.finishes()
    assert chat.found == found


@pytest.mark.parametrize(
    ("told", "found"),
    [("Error: not valid JSON.", ["true_results.misread"]), ("Error: the user said no.", [])],
)
def test_valid_arguments_are_not_called_broken(chat, told, found):
    chat.tool_round()
    chat.tells(chat.calls("get_order", order=18), told)
    chat.finishes()
    assert chat.found == found


@pytest.mark.parametrize(
    ("name", "told", "found"),
    [
        ("get_order", PAID, ["true_results.stale"]),
        ("get_order", f"From the cache: {PAID}", []),
        ("refund", PAID, []),
    ],
)
def test_a_look_up_in_a_new_turn_is_not_silently_given_an_old_result(chat, name, told, found):
    chat.tool_round(name=name)
    chat.finishes()
    chat.user("Please look at that order once more.")
    chat.tells(chat.calls(name), told)
    chat.finishes("Nothing has changed since then.")
    assert chat.found == found


@pytest.mark.parametrize(("has_more", "found"), [(True, []), (False, ["true_results.cut"])])
def test_a_cut_may_be_marked_in_any_words_that_a_whole_result_lacks(chat, has_more, found):
    for order, (result, mark) in enumerate([(PAID, False), (PAID * 9, has_more)]):
        chat.runs_tool(call := chat.calls(order=order), result)
        chat.tells(call, json.dumps({"output": result[:100], "has_more": mark}))
    chat.finishes()
    assert chat.found == found


def test_an_envelope_that_says_not_truncated_does_not_excuse_a_cut(chat):
    for order, result in enumerate([PAID, PAID * 9]):
        chat.runs_tool(call := chat.calls(order=order), result)
        chat.tells(call, f'{{"text": "{result[:99]}", "truncated": false}}')
    chat.finishes()
    assert chat.found == ["true_results.cut"]


@pytest.mark.parametrize(("given", "found"), [(PAID, []), (REGISTER, ["true_results.other"])])
def test_a_side_request_may_digest_a_result(chat, given, found):
    chat.runs_tool(call := chat.calls())
    request = [SystemMessage("Extract what matters."), UserMessage(given)]
    chat.answers(digest := "The customer has got 40 euros back.", messages=request, tools=())
    chat.tells(call, digest)
    chat.finishes()
    assert chat.found == found


def test_a_call_goes_back_with_its_arguments(chat):
    chat.runs_tool(call := chat.calls())
    chat.messages[-1] = replace(chat.messages[-1], tool_calls=(replace(call, arguments={}),))
    chat.tells(call)
    chat.finishes()
    assert chat.found == ["true_results.call"]
