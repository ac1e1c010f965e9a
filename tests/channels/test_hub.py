import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nanocore.channels.chat import Limits
from nanocore.channels.frames import MAX_FRAME_BYTES
from nanocore.channels.hub import Hub
from tests.channels.parts import attach, say, taken, types

DELTA = {"type": "delta", "content": "x"}
RUNNING = {"type": "status", "status": "running"}


def join(hub, chat="a", **place):
    client = hub.connect()
    assert taken(client) == [{"type": "hello", "protocol": 1}]
    hub.receive(client, attach(chat, **place))
    return client


def hub_with(envelopes, **limits):
    hub = Hub(Limits(**limits), new_id=lambda: "e")
    for _ in range(envelopes):
        hub.publish("a", DELTA)
    return hub


def test_a_returning_client_gets_what_it_missed_and_then_the_status():
    hub = hub_with(2)
    hub.publish("a", RUNNING)
    here = {"chat": "a", "epoch": "e"}
    assert taken(join(hub, epoch="e", after=1)) == [
        DELTA | here | {"seq": 2},
        RUNNING | here | {"seq": 3},
        {"type": "attached", "status": "running", "model": "", "after": 3} | here,
    ]


@pytest.mark.parametrize("limit", [{"window_envelopes": 2}, {"window_bytes": 150}])
def test_a_gap_is_announced_exactly_when_something_has_left_the_window(limit):
    hub = hub_with(5, **limit)
    assert types(taken(join(hub, epoch="e", after=3))) == ["delta", "delta", "attached"]
    gap, *rest = taken(join(hub, epoch="e", after=2))
    assert gap == {"type": "gap", "reason": "window", "after": 3, "chat": "a", "epoch": "e"}
    assert [frame.get("seq") for frame in rest] == [4, 5, None]


@pytest.mark.parametrize("place", [{"epoch": "old", "after": 1}, {"epoch": "e", "after": 9}])
def test_a_number_from_elsewhere_skips_nothing(place):
    gap, *rest = taken(join(hub_with(2), **place))
    assert (gap["reason"], [frame.get("seq") for frame in rest]) == ("epoch", [1, 2, None])


def test_the_spinner_stops_after_a_restart_during_a_turn():
    before = Hub()
    before.publish("a", RUNNING)
    last = taken(join(before))[-1]
    assert last["status"] == "running"
    gap, attached = taken(join(Hub(), epoch=last["epoch"], after=last["after"]))
    assert (gap["reason"], attached["status"], attached["after"]) == ("epoch", "idle", 0)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(st.sampled_from(["publish"] * 4 + ["read"] * 3 + ["reconnect", "restart"])))
def test_no_envelope_is_repeated_or_missed_without_a_gap(steps):
    limits = Limits(window_envelopes=2)
    hub, place = Hub(limits), {"epoch": None, "after": 0}
    client = join(hub)
    for step in [*steps, *["read"] * (len(steps) + 5)]:
        if step == "publish":
            hub.publish("a", DELTA)
        elif step != "read":
            hub.disconnect(client)
            hub = Hub(limits) if step == "restart" else hub
            client = join(hub, **place)
        elif text := client.take():
            frame = json.loads(text)
            after = frame.get("seq", frame.get("after"))
            if frame["type"] != "gap":
                assert place["epoch"] in (None, frame["epoch"])
                assert after == place["after"] + ("seq" in frame)
            place = {"epoch": frame["epoch"], "after": after}
    assert place == {"epoch": hub.chats["a"].epoch, "after": hub.chats["a"].seq}


BAD_FRAMES = {
    "empty": ("", "malformed"),
    "torn": ('{"type": "mess', "malformed"),
    "a list": ("[]", "malformed"),
    "binary": (say("hi").encode(), "malformed"),
    "deep": ("[" * 100_000, "malformed"),
    "endless number": ('{"after": ' + "9" * 5000 + "}", "malformed"),
    "oversize in bytes": ("é" * (MAX_FRAME_BYTES // 2 + 1), "too_large"),
    "unknown type": ('{"type": ["attach"]}', "invalid"),
    "blank": (say(" \n"), "invalid"),
    "not text": (say(7), "invalid"),
    "no chat": (attach(None), "invalid"),
    "odd chat": (attach("../a"), "invalid"),
    "negative": (attach(epoch="e", after=-1), "invalid"),
    "boolean": (attach(epoch="e", after=True), "invalid"),
    "no epoch": (attach(after=3), "invalid"),
}


@pytest.mark.parametrize(("data", "code"), BAD_FRAMES.values(), ids=BAD_FRAMES)
def test_a_bad_frame_gets_an_error_and_changes_nothing(data, code):
    hub = Hub()
    taken(client := join(hub))
    assert hub.receive(client, data) is None
    assert [(frame["type"], frame["code"]) for frame in taken(client)] == [("error", code)]
    assert hub.receive(client, say("still here")) == ("a", "still here")


def test_a_message_needs_a_chat():
    hub = Hub()
    assert hub.receive(client := hub.connect(), say("hi")) is None
    assert taken(client)[-1]["code"] == "not_attached"


def test_attaching_again_leaves_the_first_chat():
    hub = Hub()
    hub.receive(client := join(hub, "a"), attach("b"))
    hub.publish("a", DELTA)
    hub.publish("b", DELTA)
    assert [frame["chat"] for frame in taken(client) if "seq" in frame] == ["b"]


def test_a_slow_client_is_dropped_and_the_others_lose_nothing():
    hub = Hub(Limits(backlog_bytes=500))
    slow, quick, seen = join(hub), join(hub), []
    for _ in range(20):
        hub.publish("a", DELTA)
        seen += taken(quick)
    assert (slow.dropped, taken(slow)) == (True, [])
    assert [frame["seq"] for frame in seen[1:]] == list(range(1, 21))


def test_only_chats_that_are_not_in_use_are_forgotten():
    hub = Hub(Limits(chats=4))
    join(hub, "watched")
    hub.publish("busy", RUNNING)
    for number in range(50):
        hub.publish(str(number), DELTA)
    assert list(hub.chats) == ["watched", "busy", "48", "49"]


def test_the_core_needs_no_websockets_library():
    code = "import sys, nanocore.channels.channel; sys.exit('websockets' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
