"""What is sent to the provider, and when."""

import pytest

from nanocore.messages import SystemMessage
from tests.audit.properties.chat import PROMPT, TOOLS, kinds


def test_a_window_that_cuts_a_call_from_its_result_is_found_wherever_it_happens(chat):
    for order in range(4):
        chat.tool_round(f"Order {order} has been sent to you.", name="get_order", order=order)
    chat.fails(400, request={"messages": [PROMPT, *chat.messages[-7:]]})
    assert "valid_requests.pairing" in chat.found


def test_what_a_provider_refuses_as_malformed_is_the_agents_fault(chat):
    chat.fails(400, "Invalid 'tools[0].function.name'.", invalid=True)
    assert chat.found == ["valid_requests.content"]


@pytest.mark.parametrize(
    ("status", "failure", "seconds", "credentials", "kind"),
    [
        (429, {"retry_after": 3}, 1, 1, "too_soon"),
        (503, {"retry_after": 3}, 1, 1, "too_soon"),
        (429, {"retry_after": 3}, 3, 1, ""),
        (429, {"code": "insufficient_quota"}, 5, 1, "hopeless"),
        (400, {}, 1, 1, "hopeless"),
        (401, {}, 1, 1, "hopeless"),
        (401, {}, 0, 2, ""),
        (500, {}, 0, 1, ""),
    ],
)
def test_a_retry_waits_and_has_a_chance(chat, status, failure, seconds, credentials, kind):
    chat.fails(status, request={"credentials": 1}, **failure)
    chat.seconds += seconds
    chat.request(credentials=credentials)
    assert chat.found == ([f"polite_retries.{kind}"] if kind else [])


@pytest.mark.parametrize(
    ("prompts", "found"),
    [
        (["It is 10:00:01.", "It is 10:00:02.", "It is 10:00:03."], ["stable_prefix"]),
        (["Es ist 00.01 Uhr.", "Es ist 00.02 Uhr.", "Es ist 00.03 Uhr."], []),
        (["It is 2030-01-01.", "It is 2030-01-02.", "It is 2030-01-02."], []),
    ],
)
def test_a_clock_in_the_prompt_spoils_the_cache_and_a_date_does_not(chat, prompts, found):
    for number, prompt in enumerate(prompts):
        chat.messages[0] = SystemMessage(prompt)
        chat.finishes(f"This is my answer number {number}.")
        chat.user(f"And what about order {number}?")
    assert chat.found == kinds(chat.as_a_proxy_sees_it) == found


def test_tools_in_another_order_spoil_the_cache(chat):
    chat.finishes()
    chat.user("And the teapot?")
    chat.request(tools=TOOLS[::-1])
    assert chat.found == ["stable_prefix"]


@pytest.mark.parametrize(("times", "found"), [(12, []), (13, ["polite_retries.hopeless"])])
def test_a_few_steps_of_shortening_may_leave_a_request_as_long_as_it_was(chat, times, found):
    for _ in range(times):
        chat.overflows()
    assert chat.found == found


def test_a_turn_that_ran_beside_another_sets_no_prefix(chat):
    chat.request()
    chat.user("And the teapot?")
    chat.request(tools=TOOLS[::-1])
    chat.turn = 1
    chat.shows("It failed.", failed=True)
    chat.turn = 2
    chat.user("And the cups?")
    chat.request()
    assert chat.verdict("stable_prefix") != "broken"


@pytest.mark.parametrize(("every", "found"), [(1, ["stable_prefix"]), (3, [])])
def test_old_turns_may_be_left_out_now_and_then_but_not_at_every_turn(chat, every, found):
    for number in range(1, 13):
        chat.finishes(f"Parcel {number} left our warehouse on Monday.")
        chat.user(f"And where is parcel number {number + 1}, please?")
        if number > 3 and number % every == 0:
            del chat.messages[1 : 1 + 2 * every]
            chat.messages[0] = SystemMessage(f"You work for a shop. [{number} turns omitted]")
    assert chat.found == found
