"""Exercise 10: test the runner."""

from collections.abc import Callable
from typing import Any

import pytest

from nanocore import (
    AssistantMessage,
    FakeProvider,
    Reply,
    Tool,
    ToolCall,
    ToolMessage,
    Usage,
    UserMessage,
)
from nanocore.agent.run import AgentRunResult, AgentRunSpec
from nanocore.agent.settings import Settings
from nanocore.tools.registry import ToolRegistry

QUESTION = UserMessage("Weather?")


class Spy(Tool):
    """Gives `result`, or raises it. `calls` has the arguments of each time that it ran."""

    description = "A tool for tests."

    def __init__(self, name: str, result: str | Exception = "done") -> None:
        self.name, self.result = name, result
        self.calls: list[dict[str, Any]] = []

    async def execute(self, **arguments: Any) -> str:
        self.calls.append(arguments)
        if isinstance(self.result, Exception):
            raise self.result
        return self.result


async def run(
    make_runner: Callable, provider: FakeProvider, *tools: Tool, **options: Any
) -> AgentRunResult:
    """Put QUESTION to a runner. `options`, such as `settings=`, go into its spec."""
    return await make_runner(provider).run(AgentRunSpec([QUESTION], ToolRegistry(tools), **options))


A, B, C = (ToolCall(f"call-{name}", name, {}) for name in "abc")

# Two rounds, one of them with two calls, and no two outputs alike: room for any mix-up to show.
TWO_ROUNDS = [Reply(tool_calls=[A, B]), Reply(tool_calls=[C]), "Mild."]
ROUNDS = (
    AssistantMessage("", (A, B)),
    ToolMessage("sun", A.id, "a"),
    ToolMessage("wind", B.id, "b"),
    AssistantMessage("", (C,)),
    ToolMessage("rain", C.id, "c"),
)


def three_tools() -> list[Spy]:
    return [Spy("a", "sun"), Spy("b", "wind"), Spy("c", "rain")]


async def test_an_answer_ends_the_run(make_runner):
    provider = FakeProvider([Reply("Let me look.", [A]), "Mild."])
    result = await run(make_runner, provider, Spy("a"))
    assert (result.final_content, result.stop_reason) == ("Mild.", "completed")
    assert len(provider.requests) == 2


async def test_each_call_runs_once_with_its_arguments(make_runner):
    calls = [ToolCall("c1", "a", {"city": "Oslo"}), ToolCall("c2", "a", {"city": "Lima"})]
    tool = Spy("a")
    await run(make_runner, FakeProvider([Reply(tool_calls=calls), "Mild."]), tool)
    assert tool.calls == [{"city": "Oslo"}, {"city": "Lima"}]


async def test_each_request_holds_the_whole_conversation(make_runner):
    provider = FakeProvider(TWO_ROUNDS)
    await run(make_runner, provider, *three_tools())
    sent = [request.messages for request in provider.requests]
    assert sent == [(QUESTION,), (QUESTION, *ROUNDS[:3]), (QUESTION, *ROUNDS)]


async def test_a_tool_that_raises_ends_nothing(make_runner):
    provider, later = FakeProvider([Reply(tool_calls=[A, B]), "Sorry."]), Spy("b")
    result = await run(make_runner, provider, Spy("a", OSError("offline")), later)
    assert "offline" in provider.requests[1].messages[2].content
    assert later.calls == [{}]
    assert result.tools_used == ["b"]


async def test_new_messages_are_what_the_run_added(make_runner):
    result = await run(make_runner, FakeProvider(TWO_ROUNDS), *three_tools())
    assert result.new_messages == [*ROUNDS, AssistantMessage("Mild.")]


async def test_usage_is_the_sum_over_all_requests(make_runner):
    first = Reply(tool_calls=[A], usage=Usage(100, 10, cached_tokens=40))
    second = Reply("Mild.", usage=Usage(130, 5, cached_tokens=100))
    result = await run(make_runner, FakeProvider([first, second]), Spy("a"))
    assert result.usage == Usage(230, 15, cached_tokens=140)


@pytest.mark.parametrize("limit", [1, 3])
async def test_the_limit_ends_with_a_request_without_tools(make_runner, limit):
    provider = FakeProvider(lambda request: Reply(tool_calls=[A]))
    result = await run(make_runner, provider, Spy("a"), settings=Settings(max_iterations=limit))
    assert [bool(request.tools) for request in provider.requests] == [True] * limit + [False]
    assert result.stop_reason == "max_iterations"


async def test_a_refused_request_is_a_result(make_runner):
    result = await run(make_runner, FakeProvider([Reply(error="no such model", status=400)]))
    assert result.stop_reason == "error"
    assert "no such model" in result.final_content
    assert not any("no such model" in message.content for message in result.new_messages)
