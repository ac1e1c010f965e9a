"""Messages and their Chat Completions shape."""

import pytest

from nanocore.messages import (
    AssistantMessage,
    SystemMessage,
    ToolCall,
    ToolMessage,
    UserMessage,
    append_message,
    estimate_tokens,
    from_dict,
    to_dict,
)


def test_a_call_has_its_arguments_as_json_text():
    function = {"name": "weather", "arguments": '{"city": "Tromsø"}'}
    assert to_dict(AssistantMessage("", (ToolCall("c", "weather", {"city": "Tromsø"}),))) == {
        "role": "assistant",
        "content": "",
        "tool_calls": [{"id": "c", "type": "function", "function": function}],
    }


def test_every_kind_of_message_survives_the_round_trip():
    calls = ToolCall("c", "a", {"x": [1]}), ToolCall("d", "a", '{"broken')
    messages = [SystemMessage("S"), UserMessage("U"), ToolMessage("T", "c", "a")]
    messages.append(AssistantMessage("A", calls, "Why."))
    assert [from_dict(to_dict(message)) for message in messages] == messages


@pytest.mark.parametrize(
    ("text", "arguments"), [(" ", {}), ('{"a": 1}', {"a": 1}), ("[1]", "[1]"), ("{", "{")]
)
def test_arguments_that_are_no_object_stay_as_the_model_wrote_them(text, arguments):
    assert ToolCall.parse("c", "a", text).arguments == arguments


def test_content_in_parts_is_read_as_its_text():
    parts = [{"text": "Look:"}, {"type": "image_url"}, {"text": "this."}]
    assert from_dict({"role": "user", "content": parts}) == UserMessage("Look:\nthis.")


@pytest.mark.parametrize(
    "data",
    [
        {},
        {"role": "tool", "content": "no id"},
        {"role": "user", "content": 5},
        {"role": "assistant", "tool_calls": "a"},
        {"role": "assistant", "tool_calls": [{"id": "c"}]},
    ],
)
def test_anything_else_is_a_value_error(data):
    with pytest.raises(ValueError):
        from_dict(data)


def test_two_questions_in_a_row_become_one():
    append_message(messages := [UserMessage("A")], UserMessage("B"))
    assert messages == [UserMessage("A\n\nB")]


def test_an_estimate_counts_text_reasoning_and_calls():
    message = AssistantMessage("x" * 40, (ToolCall("c", "ab", {}),), "y" * 20)
    assert estimate_tokens([message]) == 4 + 10 + 1 + 5
