"""The runner's rules, one to a test. Each gives it a script and compares what came out."""

import asyncio

import pytest

from nanocore.agent.hook import AgentHook
from nanocore.agent.run import UNFINISHED, AgentRunSpec
from nanocore.agent.runner import (
    ANSWER_NOW,
    CONTINUE,
    MODEL_FAILED,
    NO_ANSWER,
    OUT_OF_ITERATIONS,
    AgentRunner,
)
from nanocore.messages import AssistantMessage, UserMessage
from nanocore.providers.base import Usage
from nanocore.providers.fake import FakeProvider, Reply
from nanocore.settings import Settings
from nanocore.tools.registry import ToolRegistry
from tests.agent.parts import Fixed, asks_for, call, called, result_of

QUESTION = UserMessage("Weather?")


async def run(provider, *tools, **options):
    return await AgentRunner(provider).run(AgentRunSpec([QUESTION], ToolRegistry(tools), **options))


async def test_an_answer_without_tool_calls_ends_the_run():
    result = await run(FakeProvider(["Mild."]))
    assert result.messages == [QUESTION, AssistantMessage("Mild.")]
    assert (result.final_content, result.stop_reason) == ("Mild.", "completed")


async def test_a_tool_result_goes_back_to_the_model():
    provider = FakeProvider([asks_for("weather"), "Mild."])
    result = await run(provider, Fixed("weather", "12 degrees"))
    assert [request.messages for request in provider.requests] == [
        (QUESTION,),
        (QUESTION, called("weather"), result_of("weather", "12 degrees")),
    ]
    assert result.tools_used == ["weather"]


async def test_a_tool_that_raises_gives_an_error_result_and_the_run_goes_on():
    result = await run(FakeProvider([asks_for("a"), "Sorry."]), Fixed("a", OSError("offline")))
    assert result.new_messages == [
        called("a"),
        result_of("a", "Error: OSError: offline"),
        AssistantMessage("Sorry."),
    ]
    assert result.tools_used == []


async def test_a_call_to_an_unknown_tool_is_answered_too():
    result = await run(FakeProvider([asks_for("b"), "Sorry."]), Fixed("a"))
    assert result.new_messages[1] == result_of("b", "Error: there is no tool b; there are: a")


async def test_a_tool_that_takes_too_long_is_stopped():
    provider, settings = FakeProvider([asks_for("a"), "Sorry."]), Settings(tool_timeout_s=0)
    result = await run(provider, Fixed("a", held=True), settings=settings)
    assert result.new_messages[1] == result_of("a", "Error: a timed out after 0 seconds")


async def test_an_oversize_result_is_cut_before_the_model_sees_it():
    provider, settings = FakeProvider([asks_for("a"), "Long."]), Settings(max_tool_result_chars=8)
    await run(provider, Fixed("a", "x" * 500), settings=settings)
    cut = "xxxx\n[Cut off. The whole result has 500 characters.]"
    assert provider.requests[1].messages == (QUESTION, called("a"), result_of("a", cut))


def test_only_neighbouring_safe_calls_share_a_batch():
    tools = ToolRegistry([Fixed("read", safe=True), Fixed("write")])
    read, write = call("read"), call("write")
    batches = AgentRunner._partition_tool_batches(tools, [read, read, write, write, read])
    assert batches == [[read, read], [write], [write], [read]]


async def test_safe_tools_overlap_and_their_results_keep_the_order_of_the_calls():
    slow, quick = Fixed("slow", safe=True, held=True), Fixed("quick", safe=True)
    task = asyncio.create_task(run(FakeProvider([asks_for("slow", "quick"), "Both."]), slow, quick))
    await quick.ended.wait()
    assert not slow.ended.is_set()
    slow.release.set()
    assert (await task).new_messages[1:3] == [result_of("slow"), result_of("quick")]


async def test_a_tool_that_is_not_safe_runs_alone():
    write, read = Fixed("write", held=True), Fixed("read", safe=True)
    task = asyncio.create_task(run(FakeProvider([asks_for("write", "read"), "Both."]), write, read))
    await write.started.wait()
    assert not read.started.is_set()
    write.release.set()
    assert (await task).tools_used == ["write", "read"]


async def test_a_call_id_is_never_used_twice():
    result = await run(FakeProvider([asks_for("a"), asks_for("a"), "Twice."]), Fixed("a"))
    assert [m.tool_call_id for m in result.messages if m.role == "tool"] == ["a", "a_2"]


async def test_at_the_limit_the_model_is_asked_once_more_without_tools():
    provider = FakeProvider([asks_for("a"), "I got halfway."])
    result = await run(provider, Fixed("a"), settings=Settings(max_iterations=1))
    assert provider.requests[1].messages == (QUESTION, called("a"), result_of("a"), ANSWER_NOW)
    assert provider.requests[1].tools == ()
    assert (result.final_content, result.stop_reason) == ("I got halfway.", "max_iterations")


@pytest.mark.parametrize("last", ["", asks_for("a"), Reply(error="refused", status=400)])
async def test_the_limit_is_reported_even_if_the_model_will_not_answer(last):
    provider = FakeProvider([asks_for("a"), last])
    result = await run(provider, Fixed("a"), settings=Settings(max_iterations=1))
    assert result.new_messages == [called("a"), result_of("a"), AssistantMessage(OUT_OF_ITERATIONS)]


async def test_an_empty_reply_is_asked_for_again_and_never_kept():
    provider = FakeProvider(["", "Mild."])
    result = await run(provider)
    assert [request.messages for request in provider.requests] == [(QUESTION,), (QUESTION,)]
    assert result.new_messages == [AssistantMessage("Mild.")]


async def test_three_empty_replies_end_the_run_with_a_notice():
    result = await run(FakeProvider(["", " ", "\n"]))
    assert result.new_messages == [AssistantMessage(NO_ANSWER)]
    assert result.stop_reason == "empty_final_response"


async def test_a_reply_that_was_cut_off_is_continued_and_joined():
    provider = FakeProvider([Reply("It is", finish_reason="length"), " mild."])
    result = await run(provider)
    assert provider.requests[1].messages == (QUESTION, AssistantMessage("It is"), CONTINUE)
    assert result.new_messages == [AssistantMessage("It is mild.")]


CUT = Reply("It is", finish_reason="length")


@pytest.mark.parametrize("replies", [[CUT] * 4, [CUT, "", "", ""], ["", "", CUT]])
async def test_a_reply_that_is_never_finished_says_so(replies):
    result = await run(FakeProvider(replies))
    assert result.final_content == "It is" * replies.count(CUT) + UNFINISHED


async def test_a_call_in_a_reply_that_was_cut_off_never_runs():
    cut = Reply("Let me", [call("a")], finish_reason="length")
    result = await run(FakeProvider([cut, " see."]), tool := Fixed("a"))
    assert result.new_messages == [AssistantMessage("Let me see.")]
    assert not tool.started.is_set()


async def test_a_failed_request_is_a_result_and_its_text_stays_out_of_the_history():
    result = await run(FakeProvider([Reply(error="no such model", status=404)]))
    assert result.final_content == "The model request failed: no such model"
    assert (result.stop_reason, result.new_messages) == ("error", [AssistantMessage(MODEL_FAILED)])


async def test_usage_adds_up_over_the_iterations():
    first = Reply(tool_calls=[call("a")], usage=Usage(100, 10))
    second = Reply("Mild.", usage=Usage(130, 5, cached_tokens=100))
    result = await run(FakeProvider([first, second]), Fixed("a"))
    assert result.usage == Usage(230, 15, cached_tokens=100)


async def test_an_injected_message_comes_after_the_results():
    waiting = iter(["In Oslo."])
    provider = FakeProvider([asks_for("a"), "Mild."])
    await run(provider, Fixed("a"), take_injection=lambda: next(waiting, None))
    assert provider.requests[1].messages[1:] == (
        called("a"),
        result_of("a"),
        UserMessage("In Oslo."),
    )


async def test_hooks_are_called_around_the_run_and_each_iteration():
    seen = []

    class Notes(AgentHook):
        async def before_iteration(self, context):
            seen.append(f"iteration {context.iteration}")

        async def on_tool_end(self, context, result):
            seen.append(f"{result.call.name} ended")

        async def on_finally(self, context):
            seen.append(context.stop_reason)

    await run(FakeProvider([asks_for("a"), "Mild."]), Fixed("a"), hooks=[Notes()])
    assert seen == ["iteration 0", "a ended", "iteration 1", "completed"]


async def test_a_cancelled_run_stops_its_tools_and_has_kept_the_finished_result():
    slow, quick, kept = Fixed("slow", safe=True, held=True), Fixed("quick", safe=True), []
    provider = FakeProvider([asks_for("slow", "quick")])
    task = asyncio.create_task(run(provider, slow, quick, checkpoint=kept.append))
    await quick.ended.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert slow.ended.is_set()
    assert kept == [called("slow", "quick"), result_of("quick")]
