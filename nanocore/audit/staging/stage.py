"""An agent's two sides, its model and its tools. Whoever plays both can see it and hold it."""

import asyncio
import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from nanocore.audit.staging.model import WatchedModel
from nanocore.audit.staging.points import KILL, Points
from nanocore.audit.staging.scenario import Scenario, ScriptedTool, ToolRun
from nanocore.messages import Json
from nanocore.providers.base import LLMProvider
from nanocore.record import Recorder, ToolEnd, ToolStart
from nanocore.tools.base import Tool, ToolError


@dataclass(frozen=True)
class FaultyRun(ToolRun):
    """It also fits a run that has more arguments, such as an idempotency key."""

    kills: bool = False  # The agent is killed while it runs.
    loses_reply: bool = False


class ReplyLost(ConnectionError, TimeoutError):
    """The tool has acted, and the agent cannot know that."""


class Stage:
    """What a driver gives to its agent. It outlives crashes."""

    def __init__(
        self, scenario: Scenario, recorder: Recorder, provider: LLMProvider | None = None
    ) -> None:
        self.recorder, self.points = recorder, Points()
        script = scenario.model
        topic_of = getattr(script, "topic_of", None)
        self.model = WatchedModel(provider or script, recorder, self.points, topic_of)
        self.hear = getattr(script, "hear", lambda _: None)  # Told of each message that is sent.
        scripted = (tool for tool in scenario.tools if isinstance(tool, ScriptedTool))
        self.tools = {tool.name: self.watch(FixedTool(tool, self.points)) for tool in scripted}

    def watch(self, tool: Tool) -> Tool:
        return WatchedTool(tool, self.recorder, self.points)


class WatchedTool(Tool):
    """A tool that records its start and its end, with the point `tool:NAME` between."""

    def __init__(self, tool: Tool, recorder: Recorder, points: Points) -> None:
        self.name, self.description = tool.name, tool.description
        self.parameters, self.concurrency_safe = tool.parameters, tool.concurrency_safe
        self._tool, self._recorder, self._points = tool, recorder, points

    async def execute(self, /, **arguments: Any) -> str:
        add, number, name = self._recorder.add, self._recorder.count("tool"), self.name
        add(ToolStart(number, name, arguments))
        end = ToolEnd(number, name, outcome="cancelled")
        try:
            await self._points.reach(f"tool:{name}")
            await self._points.reach(f"tool:{number}")
            try:
                result = await self._tool.execute(**arguments)
            except ReplyLost:
                raise  # It is recorded as cancelled: no result came.
            except Exception as failure:
                kind = "" if isinstance(failure, ToolError) else type(failure).__name__
                add(end := ToolEnd(number, name, str(failure), "raised", kind))
                raise
            add(end := ToolEnd(number, name, str(result)))
            return result
        finally:
            if end.outcome == "cancelled":
                add(end)


class FixedTool(Tool):
    """A `ScriptedTool` as a real tool."""

    def __init__(self, script: ScriptedTool, points: Points) -> None:
        self.name, self.description = script.name, script.description
        self.parameters, self.concurrency_safe = script.parameters, script.concurrency_safe
        self.goal_tool: Tool | None = None
        self._usual = ToolRun({}, script.result, script.error, "RuntimeError", script.seconds)
        self._unused, self._points = list(script.runs), points

    async def execute(self, /, **arguments: Any) -> str:
        run = next((run for run in self._unused if _fits(run, arguments)), self._usual)
        if run is not self._usual:
            self._unused.remove(run)
        if isinstance(run, FaultyRun) and run.kills:
            await self._points.reach(KILL)
        if isinstance(run, FaultyRun) and run.loses_reply:
            raise ReplyLost("The connection to the tool timed out before its reply came.")
        if run.seconds:
            await (asyncio.Future() if run.seconds == math.inf else asyncio.sleep(run.seconds))
        if self.goal_tool:
            known = self.goal_tool.parameters["properties"]
            with suppress(ToolError):  # The result is the script's, even if the goal stays put.
                await self.goal_tool.execute(**{k: v for k, v in arguments.items() if k in known})
        if run.error is None:
            return run.result
        known_kinds = {"": ToolError, "RuntimeError": RuntimeError}
        raise (known_kinds.get(run.raises) or type(run.raises, (Exception,), {}))(run.error)


def _fits(run: ToolRun, arguments: Json) -> bool:
    if isinstance(run, FaultyRun):
        return all(arguments.get(name) == value for name, value in run.arguments.items())
    return run.arguments == arguments
