"""Every call gets a result, whatever the tool does."""

import asyncio

import pytest

from nanocore.messages import ToolCall
from nanocore.tools.base import ToolError
from nanocore.tools.registry import NO_OUTPUT, ToolRegistry
from tests.agent.parts import Fixed, call


@pytest.mark.parametrize(
    ("outcome", "content", "ok"),
    [
        ("Error count: 0", "Error count: 0", True),
        (" \n", NO_OUTPUT, True),
        (ToolError("try a city"), "Error: try a city", False),
        (TimeoutError("its own"), "Error: TimeoutError: its own", False),
        (SystemExit(2), "Error: SystemExit: 2", False),
        (asyncio.CancelledError("its own"), "Error: CancelledError: its own", False),
        (None, "Error: TypeError: a returned NoneType, not str", False),
    ],
)
async def test_a_tool_fails_by_raising_and_not_by_what_it_says(outcome, content, ok):
    result = await ToolRegistry([Fixed("a", outcome)]).execute(call("a"))
    assert (result.content, result.ok) == (content, ok)


@pytest.mark.parametrize(
    ("arguments", "runs"), [({}, False), ('{"x": ', False), ({"arguments": {"x": 1}}, True)]
)
async def test_a_tool_runs_only_with_arguments_that_can_be_understood(arguments, runs):
    tool = Fixed("a")
    tool.parameters = {"type": "object", "required": ["x"]}
    result = await ToolRegistry([tool]).execute(ToolCall("c", "a", arguments))
    assert result.ok == tool.started.is_set() == runs
