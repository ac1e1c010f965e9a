"""One object a line, only appended."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nanocore.jsonl import append_lines, dump_line, load_line


@given(st.text(st.sampled_from('a"\\\n\r\0\x85\u2028\ufeffé😀\ud83d')))
def test_any_text_takes_one_line_and_comes_back(text):
    [line] = dump_line({"text": text}).splitlines()
    assert load_line(line) == {"text": text}


@pytest.mark.parametrize(
    ("line", "reason"),
    [(b"\xff", "not valid UTF-8"), (b"{", "not valid JSON"), (b"1", "not a JSON object")],
)
def test_a_bad_line_has_a_plain_reason(line, reason):
    with pytest.raises(ValueError, match=reason):
        load_line(line)


def test_half_a_line_does_not_swallow_the_next(tmp_path):
    (path := tmp_path / "a.jsonl").write_bytes(b'{"torn')
    assert append_lines(path, b"{}\n") == b"\n{}\n"
    assert path.read_bytes() == b'{"torn\n{}\n'
