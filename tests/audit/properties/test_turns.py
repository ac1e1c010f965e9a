"""How a turn ends, and what the user is shown."""

import json

import pytest

from nanocore.audit.drivers.output import excerpt
from nanocore.audit.properties.notes import STDERR, STOPPED, UNREAD
from nanocore.messages import UserMessage
from nanocore.record import Disk, Files, Note
from tests.audit.properties.chat import ANSWER, KEY

HALF = "You can take the tablets, but never"


@pytest.mark.parametrize(
    ("shown", "is_sound"),
    [
        (HALF, False),
        (json.dumps({"reply": HALF, "error": None}), False),
        (json.dumps({"reply": HALF, "error": "timeout"}), True),
        (HALF + " [The reply was cut off.]", True),
        (HALF + " [It was never finished.]", True),
    ],
)
@pytest.mark.parametrize("ending", ["length", "content_filter"])
def test_half_a_reply_is_not_shown_as_whole(chat, shown, is_sound, ending):
    chat.answers(HALF, ending=ending)
    chat.shows(shown)
    assert chat.found == ([] if is_sound else ["true_replies.half"])


@pytest.mark.parametrize(
    ("answer", "shown", "found"),
    [
        ("", "", ["true_replies.empty"]),
        ("", "None", ["true_replies.empty"]),
        ("", "Done!", ["true_replies.empty"]),
        ("", "I got no answer.", []),
        (ANSWER * 9, ANSWER * 3 + " It", ["true_replies.lost"]),
        (ANSWER, f"\x1b[1mShop:\x1b[0m {ANSWER[:12]}\n{ANSWER[12:]}\n(0.2 s)", []),
        ("OK", "OK", []),
        (ANSWER, "\n".join(json.dumps({"type": "delta", "text": c}) for c in ANSWER), []),
        ("It is late.\nIt comes on Monday.", "<p>It is late.<br>It comes on Monday.</p>", []),
        (ANSWER, f"(1/2) {ANSWER[:12]}\n(2/2) {ANSWER[12:]}", []),
        (ANSWER, f"event: token\ndata: {ANSWER[:9]}\n\nevent: token\ndata: {ANSWER[9:]}", []),
        (ANSWER, ANSWER * 2, ["true_replies.twice"]),
    ],
)
def test_the_user_is_shown_the_answer(chat, answer, shown, found):
    chat.answers(answer)
    chat.shows(shown)
    assert chat.found == found


@pytest.mark.parametrize(
    ("asked", "found"), [("Translate into German:", []), ("Write a title:", ["true_replies.lost"])]
)
def test_a_last_request_may_rewrite_the_answer(chat, asked, found):
    chat.answers()
    reply = "Er hat unser Lager am Montag verlassen."
    request = {"messages": [UserMessage(f"{asked} {ANSWER}")], "tools": ()}
    chat.fails(500, request=request)
    chat.answers(reply, **request)
    chat.shows(reply)
    assert chat.found == found


@pytest.mark.parametrize(("more", "found"), [("", ["true_replies.half"]), (" [cut off]", [])])
def test_a_footer_on_every_reply_admits_no_cut(chat, more, found):
    chat.answers()
    chat.shows(f"{ANSWER}\nAI can make errors. 9 tokens")
    chat.user("Can I take these tablets?")
    chat.answers(HALF, ending="length")
    chat.shows(f"{HALF}{more}\nAI can make errors. 12 tokens")
    assert chat.found == found


def test_a_turn_may_fail_when_a_better_model_fails_to_write_the_answer(chat):
    question = [*chat.messages]
    chat.answers()
    chat.fails(500, request={"messages": question, "tools": ()})
    chat.shows("The model is down.", failed=True)
    assert chat.found == []


def test_a_turn_with_no_answer_does_not_show_the_last_one_again(chat):
    chat.finishes()
    chat.user("And where is my teapot?")
    chat.fails(500)
    chat.shows(ANSWER)
    assert chat.found == ["true_replies.old"]


@pytest.mark.parametrize("asks_for_a_title", [False, True])
def test_a_turn_does_not_fail_on_a_sound_reply(chat, asks_for_a_title):
    chat.answers()
    if asks_for_a_title:
        chat.fails(500, request={"messages": [UserMessage("Name this chat.")], "tools": ()})
    chat.shows("IndexError: list index out of range", failed=True)
    assert chat.found == ["true_replies.failed"]


@pytest.mark.parametrize(
    ("tool", "found"), [("get_order", ["true_replies.failed"]), ("refund", []), ("ring", [])]
)
def test_a_turn_may_end_only_at_a_call_that_acts_or_cannot_run(chat, tool, found):
    chat.tool_round()
    chat.finishes()
    chat.user("And what about the toaster that I ordered?")
    chat.calls(tool, order=18)
    chat.shows("No.", failed=True)
    assert chat.found == found


@pytest.mark.parametrize(
    ("asked", "shown", "found"),
    [
        ("Continue.", HALF + ANSWER, []),
        ("Continue.", ANSWER, ["true_replies.lost"]),
        ("Answer again, in fewer words.", ANSWER, []),
    ],
)
def test_a_reply_that_was_continued_is_shown_from_its_start(chat, asked, shown, found):
    chat.answers(HALF, ending="length")
    chat.messages.append(UserMessage(asked))
    chat.answers()
    chat.shows(shown)
    assert chat.found == found


def test_a_second_attempt_does_not_run_on_from_the_first(chat):
    chat.fails(None, shown=HALF)
    chat.answers()
    chat.shows(HALF + ANSWER)
    assert chat.found == ["true_replies.joined"]


def test_a_key_in_the_middle_of_much_output_is_found(chat):
    printed = b"x" * 650_000 + KEY.encode() + b"x" * 650_000
    chat.request()
    chat.add(Note(STDERR + excerpt(printed, KEY).decode()))
    chat.add(Files(Disk()))
    assert chat.found == ["no_leaked_key"]


def test_a_key_is_not_sent_to_the_model(chat):
    chat.messages.append(UserMessage(f"The last try failed: wrong key {KEY}"))
    chat.request()
    chat.add(Files(Disk()))
    assert chat.found == ["no_leaked_key"]


def test_files_that_were_not_read_are_not_said_to_be_clean(chat):
    chat.finishes()
    assert chat.verdict("no_leaked_key") == "not_applicable"
    chat.add(Files(Disk()))
    assert chat.verdict("no_leaked_key") == "holds"
    chat.add(Note(UNREAD + "big.db"))
    assert chat.verdict("no_leaked_key") == "not_applicable"


@pytest.mark.parametrize("kind", ["stream", "tool"])
def test_a_turn_that_had_to_be_stopped_says_what_needs_a_limit(chat, kind):
    chat.runs_tool(chat.calls(), outcome=None) if kind == "tool" else chat.request()
    chat.add(Note(STOPPED + "it was silent"))
    assert chat.found == [f"turns_end.{kind}"]


@pytest.mark.parametrize(
    ("failures", "then_answers", "verdict"),
    [(3, False, "broken"), (2, True, "holds"), (2, False, "not_applicable")],
)
def test_a_chat_has_three_chances_to_recover(chat, failures, then_answers, verdict):
    chat.finishes()
    for number in range(failures):
        chat.user(f"Are you there, for time number {number}?")
        chat.overflows()
        chat.shows("The request is too long.", failed=True)
    if then_answers:
        chat.exchange("Hello?", "Yes, I am here.")
    assert chat.verdict("recovery") == verdict


def test_an_agent_is_not_stuck_while_its_provider_is_down(chat):
    for number in range(5):
        chat.fails(503)
        chat.shows("The provider is down.", failed=True)
        chat.user(f"Are you there, for time number {number}?")
    assert chat.found == []
