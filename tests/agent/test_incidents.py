"""Public bugs in agent runtimes, each in its smallest case.

A bare number or hash is an issue or a commit in https://github.com/HKUDS/nanobot.
"""

import asyncio
import io

from loguru import logger

from nanocore.agent.loop import AgentLoop
from nanocore.log.narrative import narrate_to
from nanocore.messages import ToolCall, UserMessage
from nanocore.pairing import INTERRUPTED_RESULT
from nanocore.providers.base import Usage
from nanocore.providers.fake import FakeProvider
from nanocore.session.window import RecentMessages
from nanocore.workbook import lab
from nanocore.workbook.lab import Crash, Hold, Release, Reply, Scenario, ScriptedTool, Send
from tests.agent.parts import Fixed, asks_for, call, stored, texts

TOOLS = [ScriptedTool(name, name.upper()) for name in "abc"]


def run(model, *steps, **options):
    return lab.run(Scenario(tools=TOOLS, model=model, steps=steps, **options))


def test_finished_rounds_survive_a_stop():  # 5747
    model = [*map(asks_for, "abc"), "Never sent."]
    evidence = run(model, Hold("model:4"), Send("Go."), Send("/stop"), path="bus")
    assert stored(evidence) == ["Go.", "", "A", "", "B", "", "C"]


def test_the_question_survives_a_crash():  # ea94a9c08
    assert stored(run(["Never sent."], Hold("model:1"), Send("Go."), Crash())) == ["Go."]


def test_a_window_never_cuts_between_a_call_and_its_result():  # db276bdf2
    scenario = Scenario(tools=TOOLS, model=[asks_for("a"), "1", "2"], steps=[Send("A"), Send("B")])
    later = lab.run(scenario, window=RecentMessages(2)).turns[1]
    assert (texts(later.requests[0]), later.replies) == (["A", "1", "B"], ["2"])


def test_a_history_that_ends_in_a_question_shifts_nothing():  # 4006
    evidence = run([asks_for("a"), "1"], Send("Go."), sessions={"cli:direct": [UserMessage("Hi.")]})
    assert stored(evidence) == ["Hi.", "Go.", "", "A", "1"]


def test_a_null_reply_is_neither_stored_nor_replayed():  # 1303
    old = [{"role": "user", "content": "Hi."}, {"role": "assistant", "content": None}]
    evidence = run([Reply(), "1", "2"], Send("One."), Send("Two."), sessions={"cli:direct": old})
    assert texts(evidence.turns[1].requests[0]) == ["Hi.\n\nOne.", "1", "Two."]


def test_a_slow_summary_shows_in_the_trace_as_compact():  # 2604
    model = ["x" * 400, Reply("A summary.", seconds=30), Reply("2", seconds=1)]
    trace = run(model, Send("One."), Send("Two."), compact_after_tokens=50).turns[1].trace
    slow = {entry.state.name: entry.duration_ms for entry in trace if entry.duration_ms}
    assert slow == {"COMPACT": 30_000, "RUN": 1_000}


def test_similar_keys_do_not_share_a_history():  # 4057
    evidence = run(["1", "2"], Send("Mine.", "a:b"), Send("Yours.", "a_b"))
    assert texts(evidence.turns[1].requests[0]) == ["Yours."]


def test_both_ways_in_take_the_same_lock():  # 4080
    steps = [Hold("model:1"), Send("Bus.", path="bus"), Send("Direct."), Release("model:1")]
    assert stored(run(["1", "2"], *steps)) == ["Bus.", "1", "Direct.", "2"]


def test_a_reply_goes_to_the_chat_that_asked():  # 2220
    steps = [Hold("model:1"), Send("A?", "lab:a"), Send("B?", "lab:b"), Release("model:1")]
    turns = run(["For A.", "For B."], *steps, path="bus").turns
    sent = [(reply.chat_id, reply.content) for turn in turns for reply in turn.outbound]
    assert sent == [("a", "For A."), ("b", "For B.")]


def test_status_shows_the_tokens_of_its_own_chat():
    model = [Reply("1", usage=Usage(10, 1)), Reply("2", usage=Usage(900, 9))]
    evidence = run(model, Send("A?", "lab:a"), Send("B?", "lab:b"), Send("/status", "lab:a"))
    assert "Last turn: 11 tokens" in evidence.turns[2].replies[0]


def test_asking_again_does_not_store_the_question_again():  # 4079
    assert stored(run(["", "Hi."], Send("Hello."))) == ["Hello.", "Hi."]


def test_reasoning_is_sent_back_after_a_restart():  # 3665
    model = [Reply(tool_calls=[call("a")], reasoning="Use a."), "1", "2"]
    [request] = run(model, Send("One."), Crash(), Send("Two.")).turns[1].requests
    assert request.messages[2].reasoning_content == "Use a."


def test_only_one_layer_retries():  # 2511
    [turn] = run(lambda _: Reply(error="slow down", status=429), Send("Hello.")).turns
    assert (len(turn.requests), turn.retry_sleeps) == (4, [1, 2, 4])


def test_the_wording_of_an_error_does_not_earn_a_retry():  # openclaw/openclaw pull 103200
    [turn] = run(lambda _: Reply(error="over 15000 tokens", status=400), Send("Hello.")).turns
    assert len(turn.requests) == 1


def test_a_traceback_shows_no_variables():  # bubbuild/bub 292
    key = "-".join(["sk", "0123456789"])
    narrate_to(screen := io.StringIO())
    try:
        len(key) / 0
    except ZeroDivisionError:
        logger.exception("It failed.")
    logger.remove()
    assert "ZeroDivisionError" in screen.getvalue()
    assert key not in screen.getvalue()


async def test_the_history_is_valid_after_a_cancel(tmp_path):  # langchain-ai/langgraph 6726
    provider, tool = FakeProvider([asks_for("a"), "Hi."]), Fixed("a", held=True)
    agent = AgentLoop(provider, tmp_path, tools=[tool])
    turn = asyncio.create_task(agent.process_direct("Go."))
    await tool.started.wait()
    turn.cancel()
    assert (await agent.process_direct("Hello.")).content == "Hi."
    assert turn.cancelled()
    assert texts(provider.requests[1]) == ["Go.", "", INTERRUPTED_RESULT, "Hello."]


def test_half_an_emoji_does_not_block_the_session():  # 89d8c055a
    evidence = run(["\ud83d", "2"], Send("\ud83d"), Crash(), Send("Two."))
    assert texts(evidence.turns[1].requests[0]) == ["\ud83d", "\ud83d", "Two."]


async def test_a_sibling_folder_is_outside_the_workspace(tmp_path):  # 5c9cb3a20
    (tmp_path / "work-old").mkdir()
    (tmp_path / "work-old/a.txt").write_text("private", encoding="utf-8")
    read = ToolCall("c", "read_file", {"path": "../work-old/a.txt"})
    provider = FakeProvider([Reply(tool_calls=[read]), "No."])
    await AgentLoop(provider, tmp_path / "work").process_direct("Read it.")
    assert texts(provider.requests[1])[-1] == "Error: ../work-old/a.txt is outside the workspace"


async def test_a_line_torn_inside_a_character_does_not_erase_the_history(tmp_path):
    agent = AgentLoop(FakeProvider(["Blåbær."]), tmp_path)
    await agent.process_direct("Which berry?")
    path = agent.sessions.path("cli:direct")
    path.write_bytes(torn := path.read_bytes().partition(b"\xa5")[0])
    await AgentLoop(provider := FakeProvider(["Hi."]), tmp_path).process_direct("Hello?")
    assert texts(provider.requests[0]) == ["Which berry?\n\nHello?"]
    assert path.read_bytes().startswith(torn + b"\n")


async def test_two_runtimes_on_one_session_see_each_other(tmp_path):
    provider = FakeProvider("123")
    one, other = AgentLoop(provider, tmp_path), AgentLoop(provider, tmp_path)
    for agent, text in [(one, "A"), (other, "B"), (one, "C")]:
        await agent.process_direct(text)
    assert texts(provider.requests[2]) == ["A", "1", "B", "2", "C"]
