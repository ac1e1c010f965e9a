"""Text that must not get out: keys, and what a terminal would obey."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nanocore.messages import ToolCall, from_dict
from nanocore.security.secrets import StreamRedactor, keep_secret, redact
from nanocore.security.terminal import printable
from nanocore.workbook import lab
from nanocore.workbook.lab import Reply, Scenario, ScriptedTool, Send

KEY = "sk-sk-12345"


def test_a_key_that_contains_another_is_blanked_whole():
    keep_secret(KEY)
    keep_secret(KEY + "-long")
    assert redact(f"{KEY}-long, {KEY}") == "[redacted], [redacted]"


def test_a_short_placeholder_is_no_secret():
    keep_secret("ollama")
    assert redact("Run ollama.") == "Run ollama."


@given(st.lists(st.sampled_from([KEY, "sk-", "s", "12345", " "])), st.integers(1, 12))
def test_a_stream_is_redacted_as_the_whole_text_would_be(words, size):
    keep_secret(KEY)
    text, stream = "".join(words), StreamRedactor()
    shown = [stream.feed(text[at : at + size]) for at in range(0, len(text), size)]
    assert "".join(shown) + stream.finish() == redact(text)


def test_control_characters_are_spelt_out_and_ordinary_text_is_not():
    assert printable("\x1b[2J\r\x9b\ud83d") == r"\x1b[2J\r\x9b\ud83d"
    assert printable("Blåbær 😀\t\r\n") == "Blåbær 😀\t\n"


@pytest.mark.parametrize("key", ['sk-"quoted"-1', "sk-back\\slash", "nanocore", "assistant"])
def test_a_key_of_any_spelling_is_blanked_and_spoils_no_record(key):
    keep_secret(key)
    echo = Reply(tool_calls=[ToolCall("c", "a", {"key": key})])
    scenario = Scenario(tools=[ScriptedTool("a")], model=[echo, "Done."], steps=[Send("Go.")])
    evidence = lab.run(scenario)
    call = from_dict(evidence.disk.session()[2]).tool_calls[0]
    assert call.arguments == {"key": "[redacted]"}
    [started] = [entry for entry in evidence.log if entry.event == "nanocore.tool.started"]
    assert started.fields["message"] == 'Tool call: a({"key": "[redacted]"})'
    assert started.scope("nanocore.session.key") == "cli:direct"
