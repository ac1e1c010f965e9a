"""The views that read a record alone."""

import pytest

from nanocore import UserMessage
from nanocore.errors import NanocoreError
from nanocore.messages import SystemMessage
from nanocore.record import Files, Received, Record, Request, Sent
from nanocore.record.disk import Disk
from nanocore.record.views.timeline import around
from nanocore.workbook import lab
from nanocore.workbook.lab import draw, nanobot

TALK = Record((Received("Hi?", turn=1), Sent("No.", turn=1)), "real")


def texts(view):
    return [[cell.text for cell in row] for row in view.rows]


def test_lanes_that_a_driver_cannot_see_are_left_out():
    assert draw.timeline(TALK).columns == ["ms", "messages"]


def test_a_recording_of_nanobot_is_drawn_in_order_and_with_no_times():
    view = draw.timeline(nanobot.load("tool_one_call"), lanes=["model", "tools"])
    assert texts(view) == [
        ["request 1: 1 message", "weather starts"],
        ["", "weather ends"],
        ["request 2: 3 messages", ""],
    ]


def test_one_lane_needs_no_brackets_and_a_mistake_is_named():
    assert draw.timeline(TALK, lanes="model").columns == ["ms", "model"]
    with pytest.raises(NanocoreError, match=r"no lane 'state'.*states"):
        draw.timeline(TALK, lanes=["state"])
    with pytest.raises(NanocoreError, match="no turn 2"):
        draw.timeline(TALK, turn=2)


def test_the_first_wrong_moment_is_marked_in_words():
    rows = texts(draw.timeline(TALK, numbers=True, wrong=2))
    assert [row[1] for row in rows] == ["#1 → Hi?", "#2 ← No.\n▲ first wrong moment"]


def test_a_request_is_shown_whole_and_what_it_repeats_is_pointed_at():
    long, short = UserMessage("word " * 500), UserMessage("And?")
    asked = Request(1, "m", (long,), body={"temperature": 0}), Request(2, "m", (long, short))
    first, second = draw.requests(Record(asked)).views
    assert [row[2] for row in texts(first)] == [long.content, '{"temperature": 0}']
    assert [row[2] for row in texts(second)] == ["as 0 of request 1", "And?"]
    assert texts(draw.requests(Record(asked), 2).views[0])[0][2] == long.content


def test_the_page_of_a_crash_has_its_files_its_open_state_and_one_numbering():
    evidence = lab.run(nanobot.load("crash_after_tools").scenario)
    page = draw.page(evidence, "A crash")
    at_crash = page.partition("Files at crash 1")[2].partition("</details>")[0]
    assert "Checkpoint of lab:a" in at_crash
    assert "12 degrees and dry" in at_crash
    assert texts(draw.trace(evidence.turns[0]))[-1][:2] == ["RUN", "✗ crashed"]
    assert [page.count(f"Request {number}, ") for number in (1, 2, 3)] == [1, 1, 1]


def test_a_named_request_is_whole_and_says_in_words_what_changed():
    system, a, b, c = SystemMessage("Be brief."), *map(UserMessage, "abc")
    asked = [
        Request(1, "m", (system, a, b), session="one"),
        Request(2, "m", (system, c), session="other"),
        Request(3, "m", (SystemMessage("Summarise."),), session="one"),
        Request(4, "m", (system, b, c), session="one"),
    ]
    [view] = draw.requests(Record(tuple(asked)), 4).views
    assert view.title == "Request 4, #4, to m. Since request 1: 2 same, 1 dropped, 1 new"
    assert [(row[0], row[2]) for row in texts(view)] == [
        ("0 same", "Be brief."),
        ("dropped", "1 of request 1"),
        ("1 same", "b"),
        ("2 new", "c"),
    ]
    with pytest.raises(NanocoreError, match="no request 5"):
        draw.requests(Record(tuple(asked)), 5)


def test_a_window_keeps_the_numbers_names_the_sessions_and_gives_the_reason():
    said = [Sent(str(n), session="ab"[n % 2], turn=n) for n in range(1, 3001)]
    view = around(Record(tuple(said), "unknown"), 2007, "Too late.", before=1, after=1)
    assert texts(view) == [
        ["2006", "a", "#2006 ← 2006"],
        ["2007", "b", "#2007 ← 2007\n▲ Too late."],
        ["2008", "a", "#2008 ← 2008"],
    ]


def test_a_moment_with_no_words_of_its_own_can_be_the_wrong_one():
    record = Record((Sent("", failed=True), Files(Disk())), "unknown")
    assert texts(around(record, 2, "The key is here.")) == [
        ["#1 ✗ fails, with no reply", "#2 its files\n▲ The key is here."]
    ]


def test_a_message_that_waited_on_the_bus_is_on_the_timeline_of_its_own_turn():
    steps = [lab.Hold("state:SAVE"), lab.Send("book it"), lab.Send("ok"), lab.Release("state:SAVE")]
    evidence = lab.run(lab.Scenario(model=["A", "B"], steps=steps, path="bus"))
    for turn, question in (1, "→ book it"), (2, "→ ok"):
        rows = texts(draw.timeline(evidence, turn=turn, lanes="messages"))
        assert [row[-1] for row in rows if "→" in row[-1]] == [question]
