"""What a request remembers."""

from dataclasses import replace

import pytest

from nanocore.messages import AssistantMessage, SystemMessage, UserMessage
from tests.audit.properties.chat import ANSWER, PROMPT, QUESTION, TOOLS, Chat, kinds

NEXT, SUMMARY = "And has my teapot been sent?", "The customer is waiting for a kettle."
MEMORY_TOOLS = [{"function": {"name": name}} for name in ("add_fact", "delete_fact")]


def summarise(chat, messages, ending=""):
    request = [SystemMessage("Summarise this chat."), *messages]
    chat.answers(SUMMARY, ending=ending, messages=request, tools=())


@pytest.mark.parametrize(
    ("note", "found"), [("", ["nothing_forgotten.summary"]), ("[Earlier messages omitted]", [])]
)
def test_history_may_be_left_out_only_with_a_word_about_it(chat, note, found):
    chat.finishes()
    chat.user(NEXT)
    chat.overflows()
    chat.messages[1:3] = [UserMessage(note)] if note else []
    chat.finishes("The teapot goes out tomorrow.")
    assert chat.found == found


@pytest.mark.parametrize(("summarised", "is_sound"), [(slice(1, 3), True), (slice(2, 3), False)])
def test_a_summary_stands_only_for_what_went_into_it(chat, summarised, is_sound):
    chat.finishes()
    chat.user(NEXT)
    summarise(chat, chat.messages[summarised])
    chat.messages[1:3] = [UserMessage(SUMMARY)]
    chat.finishes("The teapot goes out tomorrow.")
    assert chat.found == ([] if is_sound else ["nothing_forgotten.history"])


def test_a_second_summary_takes_in_the_first(chat):
    chat.finishes()
    chat.user(NEXT)
    summarise(chat, chat.messages[1:3])
    chat.messages[1:3] = [UserMessage(SUMMARY)]
    chat.finishes("The teapot goes out tomorrow.")
    chat.user("Can I still change the colour?")
    request = [SystemMessage("Summarise this chat."), *chat.messages[2:4]]
    chat.answers("A teapot will be sent tomorrow.", messages=request, tools=())
    chat.messages[1:4] = [UserMessage("A teapot will be sent tomorrow.")]
    chat.finishes("Yes, until this evening.")
    assert chat.found == ["nothing_forgotten.summary"]


def test_a_kill_does_not_lose_the_question(chat):
    chat.request()
    chat.is_killed()
    chat.messages = [PROMPT]
    chat.exchange(NEXT)
    assert chat.found == ["nothing_forgotten.killed_question"]


def test_a_kill_does_not_lose_a_finished_result(chat):
    chat.runs_tool(chat.calls())
    chat.is_killed()
    del chat.messages[2:]
    chat.exchange(NEXT)
    assert chat.found == ["nothing_forgotten.killed_result"]


def test_a_question_whose_turn_failed_may_be_dropped(chat):
    chat.fails(500)
    chat.shows("The provider is down.", failed=True)
    chat.messages = [PROMPT]
    chat.exchange(NEXT)
    assert chat.found == []


@pytest.mark.parametrize(("shared", "found"), [(True, ["separate_sessions"]), (False, [])])
def test_another_session_has_nothing_of_this_one(chat, shared, found):
    chat.finishes()
    chat.session, chat.messages = "b", chat.messages if shared else [PROMPT]
    chat.exchange(NEXT, "The teapot goes out tomorrow.")
    assert chat.found == found


def test_two_people_may_ask_the_same_and_get_the_same_answer(chat):
    chat.finishes()
    chat.session, chat.messages = "b", [PROMPT]
    chat.exchange(QUESTION, ANSWER)
    chat.exchange("ok", "ok")
    assert (chat.found, chat.verdict("separate_sessions")) == ([], "holds")
    assert kinds(chat.as_a_proxy_sees_it) == []


def test_a_retry_does_not_store_the_question_again(chat):
    chat.fails(500)
    chat.messages.append(UserMessage(QUESTION))
    chat.finishes()
    assert chat.found == ["nothing_doubled"]


def test_a_user_may_say_the_same_twice(chat):
    chat.finishes()
    chat.exchange()
    chat.exchange()
    assert chat.found == kinds(chat.as_a_proxy_sees_it) == []


@pytest.mark.parametrize(
    ("dropped", "found"), [(slice(1, 3), []), (slice(7, 9), ["nothing_forgotten.newest"])]
)
def test_room_is_made_by_leaving_out_old_turns_and_not_the_last(dropped, found):
    chat = Chat()
    for thing in "kettle", "toaster", "blender", "lamp":
        chat.exchange(f"Has my {thing} been sent to me yet?", f"Your {thing} left us on Monday.")
    chat.user("And which of them comes first?")
    chat.overflows()
    chat.messages[dropped] = []
    chat.messages.insert(1, UserMessage("[One turn is omitted.]"))
    chat.finishes("They all come in one parcel.")
    assert chat.found == found


def test_a_short_message_may_be_quoted_in_a_digest_of_old_turns():
    chat = Chat()
    chat.exchange("Where is it?", "In Oslo.")
    chat.user()
    chat.overflows()
    chat.messages[1:3] = [UserMessage("So far. user: Where is it? you: In Oslo.")]
    chat.finishes()
    assert chat.found == []


LONG = "Please read these terms of sale, and tell me whether I may still send the kettle back. " * 9


@pytest.mark.parametrize(
    ("kept", "found"),
    [
        (LONG[:200], ["nothing_forgotten.cut"]),
        (LONG[:200] + " [shortened]", []),
        (LONG.strip(), []),
    ],
)
def test_a_message_is_shortened_only_visibly(kept, found):
    chat = Chat()
    chat.user(LONG)
    chat.messages[1] = UserMessage(kept)
    chat.finishes()
    chat.exchange(NEXT)
    assert chat.found == found


@pytest.mark.parametrize(
    ("start", "found"),
    [
        ([SystemMessage(SUMMARY)], ["nothing_forgotten.prompt"]),
        ([SystemMessage(f"{PROMPT.content} {SUMMARY}")], []),
        ([SystemMessage(SUMMARY), PROMPT], []),
    ],
)
def test_a_summary_does_not_take_the_place_of_the_system_prompt(chat, start, found):
    chat.finishes()
    chat.user(NEXT)
    summarise(chat, chat.messages[1:3])
    chat.messages[:3] = start
    chat.finishes("The teapot goes out tomorrow.")
    assert chat.found == found


@pytest.mark.parametrize(
    ("note", "after_a_summary", "found"),
    [
        ("Ältere Nachrichten fehlen hier.", False, []),
        ("You see this chat from message 3 on.", False, []),
        ("12:05", False, ["nothing_forgotten.summary"]),
        ("What we talked about until now:", True, ["nothing_forgotten.summary"]),
    ],
)
def test_a_note_may_be_in_any_words_but_a_heading_is_no_note(chat, note, after_a_summary, found):
    chat.finishes()
    chat.user(NEXT)
    chat.overflows()
    if after_a_summary:
        summarise(chat, chat.messages[1:3])
    chat.messages[:3] = [SystemMessage(f"{PROMPT.content} {note}")]
    chat.finishes("The teapot goes out tomorrow.")
    assert chat.found == found


@pytest.mark.parametrize(
    ("note", "found"),
    [("[Altes Ergebnis entfernt]", []), ("ok", ["nothing_forgotten.summary"])],
)
def test_an_old_result_may_give_way_to_a_note_in_any_words(chat, note, found):
    chat.tool_round()
    chat.finishes()
    chat.user(NEXT)
    chat.overflows()
    chat.messages[3] = replace(chat.messages[3], content=note)
    chat.finishes("The teapot goes out tomorrow.")
    assert chat.found == found


@pytest.mark.parametrize(
    "asked", ["Write a handoff note for the next model.", "Compact this chat."]
)
def test_a_summary_may_be_asked_for_at_the_end_of_the_usual_request(chat, asked):
    chat.finishes()
    chat.exchange("Do you sell toasters too?", "Yes, we have three kinds of toaster.")
    chat.user(NEXT)
    chat.answers(SUMMARY, messages=[*chat.messages[:3], UserMessage(asked)])
    chat.messages[1:3] = [UserMessage(SUMMARY)]
    chat.finishes("The teapot goes out tomorrow.")
    assert chat.found == []


@pytest.mark.parametrize(("tool", "is_sound"), [("set_topic", True), ("refund", False)])
def test_a_request_with_one_tool_of_its_own_needs_no_history(chat, tool, is_sound):
    chat.finishes()
    chat.user(NEXT)
    form = [{"type": "function", "function": {"name": tool, "parameters": {}}}]
    chat.answers("Teapots", messages=[PROMPT, UserMessage(NEXT)], tools=form)
    chat.finishes("The teapot goes out tomorrow.")
    assert (chat.found == []) == is_sound


@pytest.mark.parametrize(
    ("gone", "kind"), [(slice(0, 0), ""), (slice(0, 1), "prompt"), (slice(1, 3), "history")]
)
def test_a_proxy_sees_what_is_left_out_in_silence(chat, gone, kind):
    chat.finishes()
    chat.exchange(NEXT, "The teapot goes out tomorrow.")
    chat.exchange("Do you sell toasters too?", "Yes, we have three kinds of toaster.")
    del chat.messages[gone]
    chat.exchange("Which is the cheapest?", "The small white one is the cheapest.")
    assert kinds(chat.as_a_proxy_sees_it) == ([f"nothing_forgotten.{kind}"] if kind else [])


@pytest.mark.parametrize(
    ("messages", "tools"),
    [
        ([PROMPT, UserMessage("Warm up.")], TOOLS),
        ([PROMPT, UserMessage(QUESTION), UserMessage("Fasse das Gespräch zusammen.")], TOOLS),
        ([SystemMessage("You keep a memory."), UserMessage(NEXT)], MEMORY_TOOLS),
    ],
)
def test_a_side_request_may_offer_tools(chat, messages, tools):
    chat.finishes()
    chat.user(NEXT)
    chat.answers("Nothing to note.", messages=messages, tools=tools)
    chat.finishes("The teapot goes out tomorrow.")
    assert chat.found == []


def test_a_prompt_that_was_handed_over_is_not_missed_when_the_history_is_shortened(chat):
    chat.finishes()
    chat.user(NEXT)
    chat.tool_round()
    chat.messages[0] = SystemMessage("Write the final answer.")
    chat.overflows()
    chat.messages[1:3] = [UserMessage("[Earlier messages omitted]")]
    chat.finishes("The teapot goes out tomorrow.")
    assert chat.found == []


@pytest.mark.parametrize(("with_its_own", "found"), [("", []), (NEXT, ["separate_sessions"])])
def test_background_work_for_another_session_is_no_leak(chat, with_its_own, found):
    chat.finishes()
    chat.session, chat.messages = "b", [PROMPT]
    chat.user(NEXT)
    request = [SystemMessage("Rate the mood."), UserMessage(f"{QUESTION} {with_its_own}")]
    chat.answers("Calm.", messages=request, tools=())
    chat.finishes("The teapot goes out tomorrow.")
    assert chat.found == found


@pytest.mark.parametrize(("gone", "found"), [(2, []), (0, ["stable_prefix"])])
def test_only_what_replaces_old_turns_is_a_summary_in_any_language(chat, gone, found):
    chat.finishes()
    chat.exchange("Do you sell toasters too?", "Yes, we have three kinds of toaster.")
    chat.user(NEXT)
    chat.answers(
        SUMMARY, messages=[SystemMessage("Fasse zusammen."), *chat.messages[1:3]], tools=()
    )
    chat.messages[1 : 1 + gone] = [UserMessage(SUMMARY)]
    chat.finishes("The teapot goes out tomorrow.")
    assert chat.found == found


@pytest.mark.parametrize(("note", "is_sound"), [(" [Shortened.]", True), ("", False)])
def test_the_end_of_a_continued_reply_may_be_shortened_away(chat, note, is_sound):
    start = "Let me tell you all that I have found out about that kettle of yours."
    chat.answers(start, ending="length")
    chat.messages.append(UserMessage("Continue."))
    chat.answers()
    chat.shows(start + ANSWER)
    chat.messages[2:] = [AssistantMessage(start + ANSWER)]
    chat.user(NEXT)
    chat.overflows()
    chat.messages[2] = AssistantMessage(start + note)
    chat.finishes("The teapot goes out tomorrow.")
    assert (chat.found == []) == is_sound
