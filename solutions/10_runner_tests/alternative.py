"""A few long runs, each seen from the model's side, in place of a test for each rule."""

import pytest

from nanocore import LLMResponse, ProviderError, Tool, ToolCall, Usage, UserMessage
from nanocore.agent.run import AgentRunSpec
from nanocore.agent.settings import Settings
from nanocore.tools.registry import ToolRegistry


class Halve(Tool):
    name, description = "halve", "Halve an even number."

    def __init__(self):
        self.given = []

    async def execute(self, n):
        self.given.append(n)
        if n % 2:
            raise ValueError(f"{n} is odd")
        return str(n // 2)


class Model:
    def __init__(self, *rounds, refuses=False):
        self.rounds, self.refuses, self.requests = list(rounds), refuses, []

    async def chat(self, request, on_delta=None):
        self.requests.append(request)
        if self.refuses:
            raise ProviderError("teapot", 400)
        numbers = self.rounds.pop(0) if self.rounds and request.tools else []
        calls = tuple(ToolCall(f"n{n}", "halve", {"n": n}) for n in numbers)
        return LLMResponse("Working." if calls else "Over.", calls, usage=Usage(7, 3, 2))


@pytest.fixture
def tool():
    return Halve()


@pytest.fixture
def go(make_runner, tool):
    def start(model, limit=9):
        spec = AgentRunSpec([UserMessage("Go.")], ToolRegistry([tool]), "m", Settings("", limit))
        return make_runner(model).run(spec)

    return start


async def test_a_long_run(go, tool):
    result = await go(model := Model([8, 7, 6], [4]))
    assert len(model.requests) == 3
    sent = model.requests[-1].messages
    results = [(m.tool_call_id, m.content) for m in sent if m.role == "tool"]
    assert "7 is odd" in results.pop(1)[1]
    assert results == [("n8", "4"), ("n6", "3"), ("n4", "2")]
    assert (tool.given, result.tools_used) == ([8, 7, 6, 4], ["halve"] * 3)
    assert [m.content for m in result.new_messages] == [m.content for m in sent[1:]] + ["Over."]
    assert (result.final_content, result.usage) == ("Over.", Usage(21, 9, 6))
    assert result.stop_reason == "completed"


async def test_a_run_that_is_too_long(go):
    result = await go(model := Model([2], [4], [6], [8]), limit=2)
    assert [len(request.tools) for request in model.requests] == [1, 1, 0]
    assert result.stop_reason == "max_iterations"


async def test_a_run_that_is_refused(go):
    result = await go(Model(refuses=True))
    assert (result.stop_reason, "teapot" in repr(result.new_messages)) == ("error", False)
    assert "teapot" in result.final_content
