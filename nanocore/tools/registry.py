"""Finds a tool by name and runs one call to it."""

import asyncio
from collections.abc import Iterable
from dataclasses import replace

from nanocore.messages import Json, ToolCall
from nanocore.security.secrets import redact
from nanocore.tools.base import Tool, ToolError, ToolResult
from nanocore.tools.schema import validate_arguments

NO_OUTPUT = "(The tool finished with no output.)"


class ToolRegistry:
    def __init__(self, tools: Iterable[Tool] = ()) -> None:
        self._tools = {tool.name: tool for tool in tools}

    @property
    def names(self) -> list[str]:
        return list(self._tools)

    def register(self, tool: Tool) -> None:
        self._tools[tool.name] = tool

    def get(self, name: str) -> Tool | None:
        return self._tools.get(name)

    def definitions(self) -> tuple[Json, ...]:
        return tuple(tool.definition() for tool in self._tools.values())

    def prepare(self, call: ToolCall) -> ToolCall:
        """The call with the arguments that its tool will get. One that cannot run is unchanged."""
        try:
            return replace(call, arguments=self._check(call)[1])
        except Exception:  # `execute` will meet the same fault, and word it.
            return call

    async def execute(self, call: ToolCall, timeout_s: float | None = None) -> ToolResult:
        """Run a call. A failure is a result too: the model reads it and can try something else.

        Only the turn's own cancellation passes through. A tool's `sys.exit()` does not.
        """
        try:
            async with asyncio.timeout(timeout_s) as deadline:
                output, ok = await self._run(call), True
        except (Exception, SystemExit, asyncio.CancelledError) as failure:
            task = asyncio.current_task()
            if isinstance(failure, asyncio.CancelledError) and task and task.cancelling():
                raise
            if deadline.expired():
                reason = f"{call.name} timed out after {timeout_s:g} seconds"
            elif isinstance(failure, ToolError):
                reason = str(failure)
            else:
                reason = f"{type(failure).__name__}: {failure}"
            output, ok = f"Error: {reason}", False
        return ToolResult(call, redact(output) if output.strip() else NO_OUTPUT, ok)

    async def _run(self, call: ToolCall) -> str:
        tool, arguments = self._check(call)
        output = await tool.execute(**arguments)
        if not isinstance(output, str):
            raise TypeError(f"{call.name} returned {type(output).__name__}, not str")
        return output

    def _check(self, call: ToolCall) -> tuple[Tool, Json]:
        tool = self.get(call.name)
        if tool is None:
            raise ToolError(f"there is no tool {call.name}; there are: {', '.join(self.names)}")
        if isinstance(call.arguments, str):
            raise ToolError("the arguments must be one JSON object")
        return tool, validate_arguments(call.arguments, tool.parameters)
