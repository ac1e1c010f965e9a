"""The driver of nanocore's own runtime, on simulated time."""

import asyncio
import inspect
from collections.abc import Callable, Coroutine, Iterable, Sequence
from pathlib import Path
from typing import Any, TypedDict

from nanocore.agent.goals import CompleteGoalTool, SetGoalTool, goal_tools
from nanocore.agent.hook import AgentHook
from nanocore.agent.loop import AgentLoop
from nanocore.agent.turn import TurnContext, TurnProbe
from nanocore.audit.staging import scenario as steps
from nanocore.audit.staging.scenario import Scenario, ScenarioError, ScriptedTool, Send, Step
from nanocore.audit.staging.simulation import SimulatedClock, SimulatedLoop
from nanocore.audit.staging.stage import FixedTool, Stage
from nanocore.bus.events import InboundMessage, Progress
from nanocore.log import Logger, discard
from nanocore.providers.base import LLMProvider, LLMRequest, LLMResponse, OnDelta
from nanocore.record import Disk, Note
from nanocore.session.manager import SessionManager
from nanocore.session.window import HistoryWindow
from nanocore.tools.base import Tool
from nanocore.tools.files import file_tools
from nanocore.workbook.lab.inside.lab_recorder import LabRecorder


class Parts(TypedDict, total=False):
    """What a caller may swap or add. Objects are kept across a crash; factories are called anew."""

    workspace: Path  # In place of a temporary folder.
    provider: LLMProvider  # In place of the scenario's `model`.
    tools: Sequence[Tool] | Callable[[Path], Iterable[Tool]]  # Beside the scenario's.
    hooks: Sequence[AgentHook]
    probes: Sequence[TurnProbe]
    window: HistoryWindow
    logger: Logger  # Beside the lab's own. The caller closes it.
    sessions: Callable[..., SessionManager]  # Called as `SessionManager` is.
    agent: Callable[..., AgentLoop]  # Called as `AgentLoop` is.
    setup: Callable[[AgentLoop], object]  # Plain or async; called with each new runtime.


class RuntimeDriver:
    agent: AgentLoop
    loop: SimulatedLoop

    def __init__(self, scenario: Scenario, parts: Parts, workspace: Path) -> None:
        self._scenario, self._parts, self._workspace = scenario, parts, workspace
        self._clock = SimulatedClock()
        self.recorder = LabRecorder(scenario, self._clock, parts.get("logger", discard))
        self.stage = Stage(scenario, self.recorder, parts.get("provider"))
        self._fixed: dict[int, FixedTool] = {}  # Their scripts go on after a crash.

    def start(self) -> None:
        self.loop = SimulatedLoop(self._clock)
        self._tasks = list[asyncio.Task[None]]()
        self.agent = self._build_agent()
        for tool in self._build_tools():
            self.agent.tools.register(self.stage.watch(tool))
        self.recorder.attach(self.agent)
        if self._scenario.model_name != Scenario.model_name:  # Or an `agent` part's own stands.
            self.agent.model = self._scenario.model_name
        self._spawn(self.agent.run())
        if "setup" in self._parts:
            self.do(self._parts["setup"])

    def send(self, step: Send) -> None:
        if (step.path or self._scenario.path) == "direct":
            self._spawn(self._call_direct(step))
        else:
            channel, _, chat_id = step.session.partition(":")
            streaming = self._scenario.streaming
            msg = InboundMessage(channel, "user", chat_id, step.text, streaming, step.session)
            self._spawn(self.agent.bus.publish_inbound(msg))

    def crash(self) -> Disk:
        self.loop.abandon()
        return self.read_disk()

    def stop(self) -> None:
        self.recorder.seal()
        self.loop.wind_down()

    def takes_over(self, step: Step) -> bool:
        """Take the steps that only this runtime can."""
        match step:
            case steps.SwitchModel(model):
                self.recorder.add(Note(steps.describe(step)))
                self.do(lambda agent: agent.switch_model(model))
            case steps.Do(action):
                self.do(action)
        return isinstance(step, steps.SwitchModel | steps.Do)

    def do(self, action: Callable[[AgentLoop], object]) -> None:
        async def call() -> None:
            if inspect.isawaitable(result := action(self.agent)):
                await result

        self._spawn(call())

    def settle(self, *, time_passes: bool = True) -> None:
        """Run until everything is idle or held, or a pause is reached."""
        self.loop.settle(time_passes=time_passes)
        for task in [task for task in self._tasks if task.done()]:
            self._tasks.remove(task)
            task.result()

    def read_disk(self) -> Disk:
        keys = [*self._scenario.sessions, *(turn.ctx.session_key for turn in self.recorder.turns)]
        paths = {key: self.agent.sessions.path(key) for key in dict.fromkeys(keys)}
        return Disk.read(self._workspace, paths)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.append(self.loop.spawn(work))

    async def _call_direct(self, step: Send) -> None:
        async def on_progress(progress: Progress) -> None:
            if turn := self.recorder.turn:
                turn.callbacks.append(progress)

        try:
            await self.agent.process_direct(
                step.text, step.session, stream=self._scenario.streaming, on_progress=on_progress
            )
        except Exception:
            if not self.recorder.turn:  # Otherwise it is evidence, and the turn has it.
                raise

    def _build_agent(self) -> AgentLoop:
        recorder, parts, workspace = self.recorder, self._parts, self._workspace
        return parts.get("agent", AgentLoop)(
            _Travelling(self.stage.model),
            workspace,
            settings=self._scenario.settings,
            tools=(),
            # A runtime that crashed is still in this process, and would never free a file lock.
            sessions=parts.get("sessions", SessionManager)(workspace, self._clock, shared=False),
            window=parts.get("window"),
            hooks=[recorder.hook(), *parts.get("hooks", ())],
            probes=[recorder, _StatePoints(self.stage), *parts.get("probes", ())],
            bus=recorder.bus(),
            logger=recorder,
            clock=self._clock,
            new_id=recorder.new_id,
        )

    def _build_tools(self) -> list[Tool]:
        agent, extra = self.agent, self._parts.get("tools", ())
        built_in = [*file_tools(agent.workspace), *goal_tools(agent.sessions, agent.publisher)]
        own = {tool.name: tool for tool in built_in}
        for_goal = {"start": own[SetGoalTool.name], "complete": own[CompleteGoalTool.name]}
        tools: list[Tool] = []
        for index, tool in enumerate(self._scenario.tools):
            if isinstance(tool, ScriptedTool):
                fixed = self._fixed.setdefault(index, FixedTool(tool, self.stage.points))
                fixed.goal_tool = for_goal.get(tool.goal or "")
                tools.append(fixed)
            elif tool in own:
                tools.append(own[tool])
            else:
                advice = f"Give it a result, or use one of {', '.join(own)}."
                raise ScenarioError(f"tools[{index}]: {tool!r} is not built in. {advice}")
        return [*tools, *(extra(agent.workspace) if callable(extra) else extra)]


class _StatePoints(TurnProbe):
    def __init__(self, stage: Stage) -> None:
        self._points = stage.points

    async def before_state(self, ctx: TurnContext) -> None:
        await self._points.reach(f"state:{ctx.state.name}")


class _Travelling:
    """A real request lets other tasks run on its way out and back.

    With this many steps of the event loop, turns that are released together interleave as they
    do in nanobot.
    """

    def __init__(self, model: LLMProvider) -> None:
        self._model = model

    async def chat(self, request: LLMRequest, on_delta: OnDelta | None = None) -> LLMResponse:
        if on_delta:
            return await self._model.chat(request, on_delta)
        await asyncio.sleep(0)
        response = await self._model.chat(request)
        await asyncio.sleep(0)
        await asyncio.sleep(0)
        return response
