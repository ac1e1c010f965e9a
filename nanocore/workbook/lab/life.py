"""One life of the runtime: from its start to a crash, or to the end of the scenario."""

import asyncio
import inspect
from collections.abc import Callable, Coroutine, Iterable, Sequence
from pathlib import Path
from typing import Any, TypedDict

from nanocore.agent.goals import CompleteGoalTool, SetGoalTool, goal_tools
from nanocore.agent.hook import AgentHook
from nanocore.agent.loop import AgentLoop
from nanocore.agent.turn import TurnProbe
from nanocore.bus.events import InboundMessage, Progress
from nanocore.log import Logger
from nanocore.providers.base import LLMProvider
from nanocore.providers.fake import FakeProvider
from nanocore.session.manager import SessionManager
from nanocore.session.window import HistoryWindow
from nanocore.tools.base import Tool
from nanocore.tools.files import file_tools
from nanocore.workbook.lab import instruments
from nanocore.workbook.lab.calls import CallRecorder
from nanocore.workbook.lab.points import Points
from nanocore.workbook.lab.recorder import Recorder
from nanocore.workbook.lab.scenario import Scenario, ScenarioError, ScriptedTool, Send
from nanocore.workbook.lab.simulation import SimulatedClock, SimulatedLoop, outside_any_loop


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


class Life:
    def __init__(
        self,
        scenario: Scenario,
        parts: Parts,
        workspace: Path,
        recorder: Recorder,
        clock: SimulatedClock,
    ) -> None:
        self.points = Points()
        self._scenario, self._recorder = scenario, recorder
        self._calls = CallRecorder()
        self._tasks: list[asyncio.Task[None]] = []
        self.agent = self._build_agent(parts, workspace, clock)
        for tool in self._build_tools(parts.get("tools", ())):
            self.agent.tools.register(instruments.WatchedTool(tool, recorder, self.points))
        self.agent.runtime_events.subscribe(recorder.on_event)
        self.loop = SimulatedLoop(clock)
        self._spawn(self.agent.run())
        if "setup" in parts:
            self.do(parts["setup"])

    def send(self, step: Send) -> None:
        if (step.path or self._scenario.path) == "direct":
            self._spawn(self._call_direct(step))
        else:
            channel, _, chat_id = step.session.partition(":")
            streaming = self._scenario.streaming
            msg = InboundMessage(channel, "user", chat_id, step.text, streaming, step.session)
            self._spawn(self.agent.bus.publish_inbound(msg))

    def do(self, action: Callable[[AgentLoop], object]) -> None:
        async def call() -> None:
            if inspect.isawaitable(result := action(self.agent)):
                await result

        self._spawn(call())

    def settle(self, *, time_passes: bool = True) -> None:
        """Run until everything is idle or held, or a pause is reached."""

        def run() -> None:
            with self._calls.recording():
                self.loop.run_forever()

        self.loop.time_passes = time_passes
        outside_any_loop(run)
        for task in [task for task in self._tasks if task.done()]:
            self._tasks.remove(task)
            task.result()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.append(self.loop.spawn(work))

    async def _call_direct(self, step: Send) -> None:
        recorder = self._recorder

        async def on_progress(progress: Progress) -> None:
            if recorder.turn:
                recorder.turn.callbacks.append(progress)

        try:
            reply = await self.agent.process_direct(
                step.text, step.session, stream=self._scenario.streaming, on_progress=on_progress
            )
        except Exception as failure:
            if not recorder.turn:
                raise
            recorder.turn.raised = failure
            recorder.mark("messages", f"✗ raises {failure!r}")
        else:
            if recorder.turn:
                recorder.turn.returned = reply
            recorder.mark("messages", f"← {reply.content}")

    def _build_agent(self, parts: Parts, workspace: Path, clock: SimulatedClock) -> AgentLoop:
        recorder, model = self._recorder, self._scenario.model
        source = parts.get("provider") or (FakeProvider(model) if callable(model) else list(model))
        return parts.get("agent", AgentLoop)(
            instruments.WatchedProvider(source, recorder, self.points),
            workspace,
            settings=self._scenario.settings,
            tools=(),
            # A life that crashed is still in this process, and would never free a file lock.
            sessions=parts.get("sessions", SessionManager)(workspace, clock, shared=False),
            window=parts.get("window"),
            hooks=[instruments.watching_hook(recorder), *parts.get("hooks", ())],
            probes=[instruments.WatchedStates(recorder, self.points), *parts.get("probes", ())],
            bus=instruments.WatchedBus(recorder),
            logger=recorder,
            clock=clock,
            new_id=recorder.new_id,
        )

    def _build_tools(self, extra: Sequence[Tool] | Callable[[Path], Iterable[Tool]]) -> list[Tool]:
        agent = self.agent
        built_in = [*file_tools(agent.workspace), *goal_tools(agent.sessions, agent.publisher)]
        own = {tool.name: tool for tool in built_in}
        for_goal = {"start": own[SetGoalTool.name], "complete": own[CompleteGoalTool.name]}
        tools: list[Tool] = []
        for index, tool in enumerate(self._scenario.tools):
            if isinstance(tool, ScriptedTool):
                tools.append(instruments.FixedTool(tool, for_goal.get(tool.goal or "")))
            elif tool in own:
                tools.append(own[tool])
            else:
                advice = f"Give it a result, or use one of {', '.join(own)}."
                raise ScenarioError(f"tools[{index}]: {tool!r} is not built in. {advice}")
        return [*tools, *(extra(agent.workspace) if callable(extra) else extra)]
