"""Parts that the lab hands to the runtime. Each one reports to the recorder and adds a point."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from nanocore.agent.hook import AgentHook, HookContext
from nanocore.agent.turn import TurnContext, TurnProbe
from nanocore.bus.events import OutboundMessage, ProgressMessage
from nanocore.bus.queue import MessageBus
from nanocore.providers.base import LLMProvider, LLMRequest, LLMResponse, OnDelta, ProviderError
from nanocore.providers.fake import FakeProvider, Reply
from nanocore.tools.base import Tool, ToolError
from nanocore.workbook.lab.points import Points
from nanocore.workbook.lab.recorder import Recorder
from nanocore.workbook.lab.scenario import ScriptedTool


class WatchedStates(TurnProbe):
    def __init__(self, recorder: Recorder, points: Points) -> None:
        self._recorder, self._points = recorder, points

    async def before_state(self, ctx: TurnContext) -> None:
        self._recorder.state_began(ctx)
        await self._points.reach(f"state:{ctx.state.name}")

    def after_state(self, ctx: TurnContext) -> None:
        self._recorder.state_ended(ctx)


class WatchedBus(MessageBus):
    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    async def publish_outbound(self, message: OutboundMessage | ProgressMessage) -> None:
        self._recorder.on_outbound(message)
        await super().publish_outbound(message)


class WatchedProvider:
    def __init__(
        self, source: LLMProvider | Sequence[Reply | str], recorder: Recorder, points: Points
    ) -> None:
        self._source, self._recorder, self._points = source, recorder, points

    async def chat(self, request: LLMRequest, on_delta: OnDelta | None = None) -> LLMResponse:
        if on_delta:
            return await self._ask(request, on_delta)
        # A real request lets other tasks run on its way out and back. With this many steps of
        # the event loop, turns that are released together interleave as they do in nanobot.
        await asyncio.sleep(0)
        response = await self._ask(request, None)
        await asyncio.sleep(0)
        await asyncio.sleep(0)
        return response

    async def _ask(self, request: LLMRequest, on_delta: OnDelta | None) -> LLMResponse:
        recorder, turn = self._recorder, self._recorder.turn
        number = recorder.requests = recorder.requests + 1
        if turn:
            turn.requests.append(request)
            turn.streamed_requests.append(on_delta is not None)
        text = f"request {number}: {len(request.messages)} messages"
        recorder.mark("model", text, "begin", f"model:{number}")
        outcome: LLMResponse | ProviderError | None = None
        try:
            await self._points.reach(f"model:{number}")
            outcome = await self._provider(number).chat(request, on_delta)
            return outcome
        except ProviderError as error:
            outcome = error
            raise
        finally:
            if turn and outcome:
                turn.responses.append(outcome)
            recorder.mark("model", _describe(outcome), "end")

    def _provider(self, number: int) -> LLMProvider:
        if isinstance(self._source, Sequence):
            # Request N gets reply N, even if it was held while later requests were answered.
            return FakeProvider(self._source[number - 1 : number])
        return self._source


def _describe(outcome: LLMResponse | ProviderError | None) -> str:
    if outcome is None:
        return "✗ no answer"
    if isinstance(outcome, ProviderError):
        return f"✗ {outcome.status or 'connection'}: {outcome}"
    if outcome.tool_calls:
        return "calls " + ", ".join(call.name for call in outcome.tool_calls)
    cut = " (cut off)" if outcome.finish_reason == "length" else ""
    return f"says “{outcome.content}”{cut}"


class FixedTool(Tool):
    """A `ScriptedTool` as a real tool."""

    description = "A scripted tool."

    def __init__(self, script: ScriptedTool, goal_tool: Tool | None) -> None:
        self.name, self.parameters = script.name, script.parameters
        self.concurrency_safe = script.concurrency_safe
        self._script, self._goal_tool = script, goal_tool

    async def execute(self, /, **arguments: Any) -> str:
        if self._script.seconds:
            await asyncio.sleep(self._script.seconds)
        if self._goal_tool:
            known = self._goal_tool.parameters["properties"]
            with suppress(ToolError):  # The result is the script's, even if the goal stays put.
                await self._goal_tool.execute(**{k: v for k, v in arguments.items() if k in known})
        if self._script.error is not None:
            raise RuntimeError(self._script.error)
        return self._script.result


class WatchedTool(Tool):
    def __init__(self, tool: Tool, recorder: Recorder, points: Points) -> None:
        self.name, self.description = tool.name, tool.description
        self.parameters, self.concurrency_safe = tool.parameters, tool.concurrency_safe
        self._tool, self._recorder, self._points = tool, recorder, points

    async def execute(self, /, **arguments: Any) -> str:
        recorder, name = self._recorder, self.name
        runs = recorder.turn.tool_runs if recorder.turn else []
        runs.append(["start", name, arguments])
        recorder.mark("tools", f"{name} starts", "begin", f"start {name}")
        verb, label = "✗ is cut short", None
        try:
            await self._points.reach(f"tool:{name}")
            try:
                result = await self._tool.execute(**arguments)
            except Exception:
                verb, label = "✗ raises", f"end {name}"
                raise
            verb, label = "ends", f"end {name}"
            return result
        finally:
            if label:
                runs.append(["end", name])
            recorder.mark("tools", f"{name} {verb}", "end", label)


def watching_hook(recorder: Recorder) -> AgentHook:
    """A hook that notes each callback by name, some with the detail that tells them apart."""
    details: dict[str, Callable[..., object]] = {
        "before_iteration": lambda context: context.iteration,
        "after_iteration": lambda context: context.iteration,
        "on_stream_end": lambda _, resuming: "resuming" if resuming else "final",
        "on_tool_start": lambda _, call: call.id,
        "on_tool_end": lambda _, result: result.call.id,
        "on_finally": lambda context: context.stop_reason,
    }

    def callback(name: str) -> Callable[..., object]:
        async def note(context: HookContext, *arguments: object) -> None:
            if recorder.turn:
                detail = f" {details[name](context, *arguments)}" if name in details else ""
                recorder.turn.hooks.append(name + detail)

        return note

    hook = AgentHook()
    for name in vars(AgentHook):
        if name.startswith(("before_", "after_", "on_")):
            setattr(hook, name, callback(name))
    return hook
