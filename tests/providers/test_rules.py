"""The stand-in model answers from the request alone."""

import pytest

from nanocore.agent import compaction
from nanocore.messages import AssistantMessage, UserMessage
from nanocore.providers.base import LLMRequest
from nanocore.providers.rules import HELP, answer_by_rules
from tests.agent.parts import called, result_of

RECALL = UserMessage("What marker did the previous message ask you to return?")


PASTES = ["def f(x):\n    return x, y\n", "what word ", "say ", "reply with ", " ", "say just "]


def answer(*messages):
    return answer_by_rules(LLMRequest("m", messages, tools=({},)))


def says(*messages):
    return "".join(answer(*messages).deltas)


@pytest.mark.parametrize(
    "marker", ["TURN_OK", "two  words", "日本 😀", "only", "read a.txt", "a\nb", "Dr. No"]
)
def test_any_marker_is_returned_and_recalled(marker):
    question = UserMessage(f"Do not use any tools. Reply with {marker} only.")
    assert says(question) == marker
    assert (
        says(UserMessage("Reply with OLD only."), question, AssistantMessage("?"), RECALL) == marker
    )


def test_without_the_history_nothing_is_recalled():
    assert says(RECALL).startswith("No earlier message")


@pytest.mark.parametrize(
    ("text", "name", "path"),
    [
        ("Read notes.txt.", "read_file", "notes.txt"),
        ("Please read the file 'my notes.txt'", "read_file", "my notes.txt"),
        ("List the files.", "list_dir", "."),
        ("What files are in docs?", "list_dir", "docs"),
    ],
)
def test_asking_for_files_makes_a_tool_call(text, name, path):
    [call] = answer(UserMessage(text)).tool_calls
    assert (call.name, call.arguments) == (name, {"path": path})


def test_a_result_is_quoted_and_anything_else_gets_help():
    assert says(called("a"), result_of("a", "hello")) == "The tool returned:\nhello"
    assert says(UserMessage("Write a poem.")) == HELP


@pytest.mark.parametrize(
    "question",
    [
        "Do not use any tools. Reply with {} only.",
        "Reply with {} only. Use only capitals.",
        "Answer me this. Respond with '{}' only!",
        "reply only with {}",
        "Answer with just the word {}. Thanks.",
        "Say {} and nothing else.",
        'Reply with exactly "{}" and nothing else.',
        "Reply with the marker {} only.",
        "Reply with {}.",
    ],
)
@pytest.mark.parametrize(
    "recall",
    [
        "What marker did the previous message ask you to return? Reply with the marker only.",
        "Reply with the marker only: which marker was it?",
        "Which word did I ask for? Answer with one word only.",
        "What did I ask you to say?",
        "Reply with the same marker only.",
        "Repeat the previous token.",
    ],
)
def test_the_wording_may_vary_and_a_recall_names_no_new_marker(question, recall):
    history = [UserMessage(question.format("PLUM_7"))]
    for _ in range(3):
        assert says(*history) == "PLUM_7"
        history += [AssistantMessage("?"), UserMessage(recall)]
    assert says(UserMessage(recall)).startswith("No earlier message")


def test_a_request_for_a_summary_is_not_taken_for_the_users_words():
    messages = (compaction.INSTRUCTION, UserMessage("user: Reply with A only."))
    assert "".join(answer_by_rules(LLMRequest("m", messages)).deltas).startswith("The user tried")


@pytest.mark.parametrize("piece", PASTES)
def test_a_marker_is_found_after_a_long_paste(piece):
    paste = piece * (20_000 // len(piece))
    assert says(UserMessage(f"{paste}{'-' * 400}. Reply with HELLO only.")) == "HELLO"


def test_a_marker_has_a_longest_length_so_that_time_is_linear():
    assert says(UserMessage(f"Reply with {'a' * 300} only.")) == "a" * 300
    assert says(UserMessage(f"Reply with {'a' * 301} only.")) == HELP
