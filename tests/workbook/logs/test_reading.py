import codecs
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nanocore.jsonl import dump_line
from nanocore.log import Entry
from nanocore.workbook.logs import LogError, LogFile, reading, select, totals, transcript
from tests.workbook.logs.samples import chat, entry, line

A, B = line("a", "s=1", text="é\u2028"), line("b")
ENTRIES = [entry("a", "s=1", text="é\u2028"), entry("b")]


def log_of(folder, data):
    (folder / "log.jsonl").write_bytes(data)
    return LogFile(folder / "log.jsonl")


def test_a_log_of_format_1_opens_whole():
    file = LogFile(Path(__file__).parent / "data" / "format_1.jsonl")
    assert (len(list(file)), file.damaged) == (26, 0)
    assert totals(file, "total_tokens", by="session") == {"cli:direct": {"total_tokens": 96}}
    roles = [said.message.role for said in transcript(file)]
    assert roles == ["user", "assistant", "tool", "assistant"]


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e9, 1e9) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=4,
)
entries = st.builds(
    Entry,
    st.integers(0, 4 * 10**15).map(lambda microseconds: microseconds / 1e6),
    st.text(),
    st.dictionaries(st.text(), values, max_size=3),
    st.lists(st.text(), max_size=3).map(tuple),
)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(entries)
def test_an_entry_is_read_back_as_it_was_written(written):
    assert reading.parse_line(dump_line(written.to_dict()), Path(), first=True) == written


@pytest.mark.parametrize(
    "data",
    [
        codecs.BOM_UTF8 + A + codecs.BOM_UTF8 + B,
        (A + B).replace(b"\n", b"\r\n"),
        (A + B).replace(b"\n", b"\r"),
        codecs.BOM_UTF8 + b"\n" + A + b" \t\n\n" + B.rstrip(),
        A.replace(b"T00:00:00.500000Z", b" 05:30:00.5+05:30") + B.replace(b"Z", b""),
    ],
    ids=["bom", "crlf", "cr", "blank lines", "other times"],
)
def test_how_a_file_was_saved_changes_nothing(tmp_path, data):
    file = log_of(tmp_path, data)
    assert (list(file), file.damaged) == (ENTRIES, 0)


DAMAGE = {
    "not valid JSON": A[:30],
    "not valid UTF-8": b"\xff",
    "not a JSON object": b"[]",
    "nested too deeply": b"[" * 100_000,
    "not an entry": B.replace(b"[]", b"[1]").strip(),
    "the time is not": B.replace(b"1970", b"then").strip(),
    "the time is out of range": B.replace(b"1970", b"0001").strip(),
    "longer than 1 MiB": b"x" * 3 * 2**20,
}


@pytest.mark.parametrize("reason", DAMAGE)
def test_a_damaged_line_costs_only_itself_and_is_counted(tmp_path, monkeypatch, reason):
    monkeypatch.setattr(reading, "MAX_LINE_BYTES", 2**20)
    file = log_of(tmp_path, A + DAMAGE[reason] + b"\n" + B + DAMAGE[reason])
    assert list(file) == list(file) == ENTRIES
    assert file.damaged == 2
    assert file.first_damage.startswith(f"line 2: {reason}")


WRONG_FILES = {
    "UTF-16": A.decode().encode("utf-16"),
    "Save it as UTF-8": A.decode().encode("utf-16-be"),
    "holds no log entry .line 1: not valid JSON": b"12:00 INFO Processing message\n",
    "Upgrade nanocore": A + line("nanocore.runtime.started", log_format=2),
}


@pytest.mark.parametrize("cause", WRONG_FILES)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(tmp_path, cause):
    with pytest.raises(LogError, match=cause):
        list(log_of(tmp_path, WRONG_FILES[cause]))


async def test_the_wrong_part_of_a_workspace_is_named_for_what_it_is(tmp_path):
    await chat(tmp_path, ("a", "Hello"))
    session = next((tmp_path / "sessions").glob("*.jsonl"))
    for path, cause in [(session, "session file"), (tmp_path, "folder"), (tmp_path / "x", "No su")]:
        with pytest.raises(LogError, match=cause):
            list(LogFile(path))


def test_queries_do_not_hold_the_file_in_memory(tmp_path):
    stored = line("nanocore.message.stored", role="user", content="x" * 10_000, n=1)
    file = log_of(tmp_path, stored * 500)
    tracemalloc.start()
    try:
        assert totals(select(file, "nanocore"), "n") == {None: {"n": 500}}
        assert sum(1 for _ in transcript(file)) == 500
        assert tracemalloc.get_traced_memory()[1] < len(stored) * 100
    finally:
        tracemalloc.stop()
