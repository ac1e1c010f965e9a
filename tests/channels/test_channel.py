import asyncio

from nanocore.channels.channel import Channel
from nanocore.messages import ToolCall
from nanocore.providers.fake import Reply
from nanocore.security.secrets import keep_secret
from tests.channels.parts import (
    CALL,
    PATIENCE_S,
    Held,
    attach,
    echo,
    make_agent,
    running,
    say,
    taken,
    types,
)


class Screen:
    """A client in memory."""

    def __init__(self, channel, chat="a"):
        self.channel, self.news = channel, asyncio.Event()
        self.client = channel.hub.connect(self.news.set)
        channel.receive(self.client, attach(chat))
        self.attached = taken(self.client)[-1]

    async def ask(self, content, until="idle"):
        self.channel.receive(self.client, say(content))
        frames = []
        while until not in types(frames):
            await asyncio.wait_for(self.news.wait(), PATIENCE_S)
            self.news.clear()
            frames += taken(self.client)
        return frames


async def test_envelopes_are_numbered_in_the_order_things_happened(tmp_path):
    call = Reply(reasoning="Hm.", tool_calls=[ToolCall("c", "long_task", {"goal": "Count"})])
    done = Reply(tool_calls=[ToolCall("d", "complete_goal", {})])
    channel = Channel(make_agent(tmp_path, [call, done, Reply(deltas=["One,", " two."])]))
    async with running(channel.run()):
        frames = await Screen(channel).ask("Count")
    tool_round = ["stream_end", "tool_started", "goal", "tool_finished"]
    assert types(frames) == [
        *["message", "turn_started", "running", "reasoning", *tool_round, *tool_round],
        *["delta", "delta", "stream_end", "reply", "turn_completed", "idle"],
    ]
    assert [frame["seq"] for frame in frames] == list(range(1, len(frames) + 1))
    assert (frames[-3]["content"], frames[-3]["streamed"]) == ("One, two.", True)


async def test_a_failed_turn_says_so_and_ends_idle(tmp_path):
    busy = Reply(error="busy", status=429, retry_after=0.001)
    channel = Channel(make_agent(tmp_path, [busy, Reply(error="no such model", status=404)]))
    async with running(channel.run()):
        frames = await Screen(channel).ask("Hello")
    assert types(frames)[3:] == ["retry", "stream_end", "reply", "turn_completed", "idle"]
    assert frames[-3]["failed"] is True


async def test_a_change_of_model_reaches_every_chat(tmp_path):
    channel = Channel(make_agent(tmp_path, []))
    async with running(channel.run()):
        other = Screen(channel, "b")
        assert "model" in types(await Screen(channel).ask("/model model-b"))
    assert [(f["type"], f["model"]) for f in taken(other.client)] == [("model", "model-b")]
    assert (other.attached["model"], Screen(channel).attached["model"]) == ("model-a", "model-b")


async def test_another_channels_turn_makes_no_envelope(tmp_path):
    channel = Channel(agent := make_agent(tmp_path, echo))
    async with running(channel.run()):
        screen = Screen(channel)
        await agent.process_direct("Hello", "cli:a")
    assert (taken(screen.client), list(channel.hub.chats)) == ([], ["a"])


async def test_stop_gets_through_to_a_running_turn(tmp_path):
    channel = Channel(make_agent(tmp_path, [CALL], Held()))
    async with running(channel.run()):
        await (screen := Screen(channel)).ask("Look", until="tool_started")
        assert types(await screen.ask("/stop", until="reply")) == ["message", "idle", "reply"]


async def test_a_secret_reaches_no_envelope_whole_or_cut(tmp_path):
    keep_secret(key := "sk-kept-out-of-envelopes")
    call = Reply(tool_calls=[ToolCall("c", "read_file", {"path": "x" * 180 + key})])
    channel = Channel(make_agent(tmp_path, [call, f"It is {key}"]))
    async with running(channel.run()):
        frames = await Screen(channel).ask(f"Use {key}")
    assert "tool_started" in types(frames)
    assert key[:7] not in str(frames)


async def test_history_is_the_end_of_the_session_or_says_why_not(tmp_path, monkeypatch):
    monkeypatch.setattr("nanocore.channels.channel.HISTORY_SHOWN", 1)
    channel = Channel(agent := make_agent(tmp_path, echo))
    await agent.process_direct("Hello", "websocket:a")
    agent.sessions.path("websocket:b").write_text("{}", encoding="utf-16")
    answers = []
    for screen in (Screen(channel), Screen(channel, "b")):
        channel.receive(screen.client, '{"type": "history"}')
        answers += taken(screen.client)
    last = {"role": "assistant", "content": "You said Hello"}
    assert answers[0] == {"type": "history", "messages": [last], "earlier": 1}
    assert (answers[1]["code"], "UTF-16" in answers[1]["reason"]) == ("unreadable", True)
