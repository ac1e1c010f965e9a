"""Text that must not get out: keys, and what a terminal would obey."""

from hypothesis import given
from hypothesis import strategies as st

from nanocore.security.secrets import StreamRedactor, keep_secret, redact
from nanocore.security.terminal import printable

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
