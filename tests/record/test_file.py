"""Saving a record, and reading it back."""

import json
import sys
import weakref
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nanocore import AssistantMessage, LLMResponse, ToolCall, ToolMessage, UserMessage
from nanocore import record as kinds
from nanocore.record import Disk, Record, file
from nanocore.record.file import RecordError, load, record_to, save
from nanocore.security.secrets import keep_secret
from nanocore.workbook import lab
from nanocore.workbook.lab import draw, nanobot


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.jsonl"


def chat(turns):
    steps = [lab.Send(f"Question {number}?") for number in range(turns)]
    return lab.run(lab.Scenario(model=lambda r: f"On {r.messages[-1].content[:20]}", steps=steps))


@pytest.mark.parametrize("name", nanobot.names())
def test_a_record_that_is_read_back_draws_the_same(name, path):
    recording = nanobot.load(name)
    for record in (recording.record, lab.run(recording.scenario).record):
        save(record, path)
        assert load(path) == record
        assert draw.page(load(path), name) == draw.page(record, name)


texts = st.sampled_from(["", "ok", "<b>", "a\nb\u2028", "\ud83d", "é" * 300]) | st.text(max_size=5)
values = st.recursive(
    st.none() | st.booleans() | st.integers(0, 3) | texts,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["new", "same", "kind", "a"]), inner, max_size=3)
    ),
    max_leaves=6,
)
objects = st.dictionaries(texts, values, max_size=2)
calls = st.lists(st.builds(ToolCall, texts, texts, objects), max_size=2).map(tuple)
messages = (
    st.builds(UserMessage, texts)
    | st.builds(AssistantMessage, texts, calls, texts)
    | st.builds(ToolMessage, texts, texts, texts)
)
numbers = st.integers(1, 4)
when = {"seconds": st.floats(0, 100), "session": texts, "turn": st.integers(0, 3)}
disks = st.builds(Disk, st.dictionaries(texts, st.binary(max_size=8), max_size=2))
histories = st.lists(messages, max_size=5).map(tuple)
moments = st.one_of(
    st.builds(kinds.Received, texts, st.booleans(), **when),
    st.builds(kinds.Sent, texts, st.booleans(), **when),
    st.builds(kinds.Request, numbers, texts, histories, body=objects, **when),
    st.builds(kinds.Response, numbers, st.builds(LLMResponse, texts, calls), **when),
    st.builds(kinds.Failure, numbers, st.none() | texts, st.none() | st.just(429), **when),
    st.builds(kinds.ToolStart, numbers, texts, objects, **when),
    st.builds(kinds.ToolEnd, numbers, texts, texts, **when),
    st.builds(kinds.StateStart, texts, **when),
    st.builds(kinds.StateEnd, texts, texts, st.none() | texts, **when),
    st.builds(kinds.Event, texts, objects, **when),
    st.builds(kinds.Write, texts, st.lists(texts, max_size=2).map(tuple), **when),
    st.builds(kinds.Crashed, disks, **when),
)


@settings(max_examples=60)
@given(st.lists(moments, max_size=8), texts)
def test_any_moments_come_back_equal_and_draw_the_same(tmp_path_factory, some, name):
    record, path = Record((*some, *some), name=name), tmp_path_factory.mktemp("r") / "run.jsonl"
    save(record, path)
    assert load(path) == record
    assert draw.page(load(path), name).encode() == draw.page(record, name).encode()


def test_ten_times_the_turns_take_about_ten_times_the_bytes():
    few, many = chat(5).record, chat(50).record
    assert len(file.dumps(many)) < 11 * len(file.dumps(few))
    assert len(draw.page(many, "")) < 11 * len(draw.page(few, ""))


def test_a_history_that_slides_is_not_stored_again_with_each_request():
    def size(window):
        said = [UserMessage(f"Message {number}.") for number in range(300)]
        asked = (kinds.Request(n, "m", tuple(said[n : n + window])) for n in range(200))
        return len(file.dumps(Record(tuple(asked))))

    assert size(100) < 1.2 * size(10)


def test_a_torn_last_line_costs_that_line(path):
    record, damage = chat(2).record, []
    path.write_bytes(file.dumps(record)[:-20])
    assert load(path, damage.append).moments == record.moments[:-1]
    assert damage == [f"line {len(record.moments) + 1} is not valid JSON, and is left out"]


@pytest.mark.parametrize("line", [b'{"kind": "sent", "text": 3}', b'{"kind": []}', b"[]", b"{}"])
def test_a_line_that_is_no_moment_is_named_and_left_out(path, line):
    record, damage = chat(1).record, []
    path.write_bytes(file.dumps(record) + line)
    assert load(path, damage.append) == record
    assert len(damage) == 1


def test_a_bom_crlf_and_blank_lines_change_nothing(path):
    record = chat(2).record
    path.write_bytes(b"\xef\xbb\xbf\r\n" + file.dumps(record).replace(b"\n", b"\r\n\r\n"))
    assert load(path, pytest.fail) == record


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b'{"_type": "record", "version": 2}', "version 2.*Upgrade"),
        (b'{"_type": "record", "version": 1, "time": 3}', "damaged header"),
        ('{"_type": "record", "version": 1}'.encode("utf-16"), "Save it as UTF-8"),
        (b"", "no record"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_by_cause(path, content, complaint):
    path.write_bytes(content)
    with pytest.raises(RecordError, match=complaint):
        load(path)


def test_a_record_that_was_saved_as_utf_16_is_still_known_as_one(path):
    path.write_bytes(file.dumps(Record()).decode().encode("utf-16"))
    assert file.is_record(path)


def test_a_file_past_the_limit_is_refused_unread(path):
    with path.open("wb") as sparse:
        sparse.truncate(file.MAX_BYTES + 1)
    with pytest.raises(RecordError, match="200,000,000 bytes"):
        load(path)


def test_a_small_file_cannot_stand_for_more_than_memory_holds(path, monkeypatch):
    monkeypatch.setattr("nanocore.record.repeats.MAX_ITEMS", 1000)
    lists = [[1, {"new": {"role": "user"}}]]
    lists += [[n + 1, *[{"same": [n, 0, 10**9]}] * 10] for n in range(1, 9)]
    lines = (
        json.dumps({"kind": "request", "number": 1, "model": "", "messages": m}) for m in lists
    )
    path.write_bytes(file.dumps(Record()) + "\n".join(lines).encode())
    with pytest.raises(RecordError, match="repeats more than"):
        load(path)


def test_no_other_kind_of_file_is_written_over(path):
    path.write_text("my notes")
    for write in (lambda: save(Record(), path), lambda: record_to(path)):
        with pytest.raises(RecordError):
            write()
    assert path.read_text() == "my notes"


def test_a_key_does_not_reach_the_file(path):
    keep_secret(key := 'sk-"quoted"-0123456789')
    save(Record((kinds.Request(1, "m", (UserMessage(key),), body={"user": key}),)), path)
    assert b"0123456789" not in path.read_bytes()


def test_recording_goes_on_after_a_kill_and_says_that_there_was_one(path):
    killed = (kinds.StateStart("RUN", turn=1), kinds.Request(1, "m", (UserMessage("A"),), turn=1))
    path.write_bytes(file.dumps(Record(killed, "real")) + b'{"kind": "resp')
    recorder = record_to(path)
    recorder.add(kinds.Request(recorder.count("request"), "m", (UserMessage("B"),)))
    record = load(path)
    assert record.turns[1].outcome == "crashed"
    assert [(r.number, r.messages[0].content) for r in record.of(kinds.Request)] == [
        (1, "A"),
        (2, "B"),
    ]


def test_a_second_writer_is_refused(path):
    first = record_to(path)
    with pytest.raises(RecordError, match="Something else is recording"):
        record_to(path)
    first.add(kinds.Note("still mine"))
    assert [replace(m, seconds=0) for m in load(path).moments] == [kinds.Note("still mine")]


def test_a_record_of_version_1_opens_whole():
    record = load(Path(__file__).with_name("data") / "version_1.jsonl", pytest.fail)
    assert [turn.outcome for turn in record.turns.values()] == ["crashed", "finished"]
    assert record.of(kinds.Request)[-1].messages[-1] == UserMessage("Are you there?")
    assert record.of(kinds.Crashed)[0].disk.checkpoint("lab:a")[-1]["role"] == "tool"


def asking(number, text="A", **body):
    return kinds.Request(number, "m", (UserMessage(text),), body=body)


def test_a_key_is_blanked_as_a_name_and_as_a_type(path):
    keep_secret(key := "sk-0123456789")
    record_to(path).add(asking(1, metadata={key: 1}, type=key, tools=[{"role": {"a": key}}]))
    assert b"0123456789" not in path.read_bytes()
    assert load(path, pytest.fail).moments[0].body["metadata"] == {"[redacted]": 1}


def test_recording_keeps_no_message_alive(path):
    recorder, said = record_to(path), UserMessage("A")
    watched = weakref.ref(said)
    recorder.add(kinds.Request(1, "m", (said,)))
    recorder.add(kinds.Failure(1))
    del said
    assert watched() is None


def test_requests_that_are_read_back_share_their_messages(path):
    save(Record((asking(1), asking(2))), path)
    one, other = load(path).moments
    assert one.messages[0] is other.messages[0]


@pytest.mark.parametrize("lose", [Path.unlink, lambda path: path.write_bytes(b"")])
def test_a_record_that_is_lost_while_recording_begins_again_whole(path, lose):
    recorder = record_to(path)
    for moment in asking(1), kinds.Failure(1), asking(2):
        recorder.add(moment)
    lose(path)
    recorder.add(kinds.Failure(2))
    assert [replace(m, seconds=0) for m in load(path, pytest.fail).moments] == [
        asking(2),
        kinds.Failure(2),
    ]
    assert sys.platform == "win32" or path.stat().st_mode & 0o777 == 0o600


def test_attachments_are_left_out_before_they_fill_the_file(path, monkeypatch):
    monkeypatch.setattr(file, "MAX_BYTES", 2_000_000)
    recorder = record_to(path)
    for number in range(11):
        recorder.add(asking(number, input=[{"image": f"{number:x}" * 190_000}]))
    images = [request.body["input"][0]["image"] for request in load(path).moments]
    assert (len(images), images[0]) == (11, "0" * 190_000)
    assert images[-1] == "[190,000 characters, left out]"


@pytest.mark.parametrize(("limit", "value"), [("MAX_BYTES", 2000), ("MAX_ITEMS", 8)])
def test_a_full_record_is_moved_aside_and_nothing_is_lost(path, monkeypatch, capsys, limit, value):
    monkeypatch.setattr(file, limit, value)
    recorder = record_to(path)
    for number in range(20):
        recorder.add(asking(number, f"Question {number}"))
        recorder.add(kinds.Failure(number))
    parts = [load(part, pytest.fail) for part in path.parent.iterdir()]
    assert sorted(f.number for part in parts for f in part.of(kinds.Failure)) == [*range(20)]
    assert "run.1.jsonl" in capsys.readouterr().err


def test_a_record_that_could_not_be_read_is_not_saved(path, monkeypatch):
    monkeypatch.setattr(file, "MAX_BYTES", 200)
    with pytest.raises(RecordError, match="limit"):
        save(Record((asking(1),)), path)
