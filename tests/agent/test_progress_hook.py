"""What a screen is told while a turn runs, and that a key is no part of it."""

import pytest

from nanocore.agent.hook import HookContext
from nanocore.agent.progress_hook import ProgressHook
from nanocore.agent.runner import NO_ANSWER
from nanocore.bus.events import (
    ReasoningDelta,
    Remark,
    RetryWait,
    StreamEnded,
    TextDelta,
    ToolFinished,
    ToolStarted,
)
from nanocore.messages import ToolCall
from nanocore.providers.base import LLMResponse
from nanocore.security.secrets import keep_secret
from nanocore.workbook import lab
from nanocore.workbook.lab import Hold, Release, Reply, Scenario, ScriptedTool, Send
from tests.agent.parts import call

KEY = "sk-0123456789abcdefghij"


def run(*model, streaming=True):
    tools = [ScriptedTool("a", f"done {KEY}")]
    return lab.run(Scenario(tools=tools, model=model, streaming=streaming, steps=[Send("Go.")]))


def shown(progress, kind=TextDelta):
    return "".join(one.content for one in progress if isinstance(one, kind))


def test_a_streaming_turn_reports_each_step_in_order():
    first = Reply("Looking.", [call("a")], reasoning="Hm.")
    [turn] = run(Reply(error="busy", status=503), first, Reply(deltas=["It is", " mild."])).turns
    assert turn.callbacks == [
        RetryWait(1, "busy"),
        ReasoningDelta("Hm."),
        TextDelta("Looking."),
        StreamEnded(resuming=True),
        ToolStarted(call("a")),
        ToolFinished(call("a"), ok=True),
        TextDelta("It is"),
        TextDelta(" mild."),
        StreamEnded(resuming=False),
    ]
    assert turn.returned.streamed


def test_without_streaming_what_came_with_the_calls_is_a_remark():
    [turn] = run(Reply("Looking.", [call("b")]), "Mild.", streaming=False).turns
    assert turn.callbacks == [
        Remark("Looking."),
        ToolStarted(call("b")),
        ToolFinished(call("b"), ok=False),
    ]


def test_the_deltas_add_up_to_the_reply():
    [turn] = run(Reply(deltas=["\n", " A ", "\n", "b", " "])).turns
    assert shown(turn.callbacks) == turn.returned.content == "A \nb"


def test_the_notice_after_empty_replies_is_not_marked_as_shown():
    reply = run("", "", "").turns[0].returned
    assert (reply.content, reply.streamed, reply.failed) == (NO_ANSWER, False, True)


def test_an_answer_that_had_to_be_insisted_on_is_shown_before_an_injection():
    steps = [Hold("model:3"), Send("One."), Send("Two."), Release("model:3")]
    scenario = Scenario(path="bus", streaming=True, model=["", "", "1", "2"], steps=steps)
    assert shown(lab.run(scenario).turns[0].outbound) == "12"


def test_text_that_only_begins_like_a_key_is_shown_in_the_end():
    keep_secret(KEY)
    [turn] = run(Reply(deltas=["Two task", "s"], reasoning="Yes")).turns
    assert (shown(turn.callbacks, ReasoningDelta), shown(turn.callbacks)) == ("Yes", "Two tasks")


@pytest.mark.parametrize("streaming", [False, True])
def test_no_part_of_a_key_reaches_a_log_a_file_or_a_screen(streaming):
    keep_secret(KEY)
    # The log cuts arguments short, here in the middle of the key.
    leaky = Reply(KEY, [ToolCall("c", "a", {"x": "." * 180 + KEY})], reasoning=KEY)
    evidence = run(Reply(error=KEY, status=500), leaky, Reply(deltas=KEY), streaming=streaming)
    [turn] = evidence.turns
    seen = [evidence.log, evidence.disk.files, turn.callbacks, shown(turn.callbacks)]
    assert KEY[:8] not in repr(seen)
    assert turn.replies == ["[redacted]"]


@pytest.mark.parametrize("kind", ["on_reasoning", "on_stream"])
async def test_a_key_stays_hidden_whatever_comes_between_its_halves(kind):
    keep_secret("sk-interrupted-1")
    shown = []

    async def show(progress):
        shown.append(getattr(progress, "content", ""))

    hook = ProgressHook(show)
    cut = HookContext("a", "m", True, [], response=LLMResponse(finish_reason="length"))
    await getattr(hook, kind)(cut, "sk-inter")
    await (hook.on_stream if kind == "on_reasoning" else hook.on_reasoning)(cut, "x")
    await hook.on_stream_end(cut, True)
    await getattr(hook, kind)(cut, "rupted-1")
    await hook.on_stream_end(cut, False)
    assert "".join(shown) == "x[redacted]"
