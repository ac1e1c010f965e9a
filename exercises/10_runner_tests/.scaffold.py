"""Exercise 10: test the runner. README.md has the task."""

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


async def test_an_answer_ends_the_run(make_runner: Callable) -> None:
    """Rule 1. Write this one, and then add tests for the other rules."""
    raise NotImplementedError
