"""The driver of a learner's own agent, on simulated time and with no socket.

Each message gets the file loaded afresh, as a new process would. So what passes here remembers
through its workspace alone, and will pass `nanocore audit` as a program.
"""

import asyncio
import shutil
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import httpx

from nanocore.audit.formats import chat
from nanocore.audit.formats.exchange import respond
from nanocore.audit.rules import Case
from nanocore.audit.staging.scenario import Send
from nanocore.audit.staging.simulation import SimulatedClock, SimulatedLoop
from nanocore.audit.staging.stage import Stage
from nanocore.audit.staging.steps import perform
from nanocore.messages import Json
from nanocore.record import Disk, Files, Place, Received, Record, Recorder, Sent
from nanocore.record.recorder import here
from nanocore.tools.base import Tool

BASE_URL = "http://model.invalid/v1/"
MAX_REQUESTS = 50  # For one message.
HELD_SECONDS = 1.0  # How long the agent runs on while something is held.
PATIENCE_SECONDS = 300.0


@dataclass(frozen=True)
class OfferedTool:
    _tool: Tool

    @property
    def definition(self) -> Json:
        return self._tool.definition()

    async def run(self, arguments: Json) -> str:
        if not isinstance(arguments, dict):
            raise TypeError(f"a tool takes a dict of arguments, not {type(arguments).__name__}")
        return await self._tool.execute(**arguments)


class OwnAgentDriver:
    def __init__(self, case: Case, load: Callable[[], ModuleType], folder: Path) -> None:
        self._case, self._load, self._folder = case, load, folder
        self._clock = SimulatedClock()
        self._recorder = Recorder(self._clock.monotonic)
        self._stage = Stage(case.scenario, self._recorder)
        self._lives = 0
        self.workspace = folder / "workspace-0"
        self.workspace.mkdir()
        self.slip: BaseException | None = None  # The first exception that was no TurnFailed.
        self.ran_away = False

    def run(self) -> Record:
        self.start()
        try:
            for step in self._case.scenario.steps:
                if not (self.slip or self.ran_away):
                    perform(step, self, self._stage)
                    self._settle()
            return self._recorder.record_with(Files(Disk.read(self.workspace)))
        finally:
            self.stop()

    def start(self) -> None:
        self._loop, self._turns = SimulatedLoop(self._clock), set[asyncio.Task[None]]()

    def send(self, step: Send) -> None:
        task = self._loop.spawn(self._take_turn(step, self._load()))
        self._turns.add(task)
        task.add_done_callback(self._turn_ended)

    def crash(self) -> Disk:
        self._loop.abandon()
        # The dead agent is still in this process, with its files open and locked. On copies of
        # them, its locks are gone and what it had not flushed is lost, as after a real kill.
        self._lives += 1
        self.workspace = shutil.copytree(self.workspace, self._folder / f"workspace-{self._lives}")
        return Disk.read(self.workspace)

    def stop(self) -> None:
        self._loop.wind_down()

    def _settle(self) -> None:
        if self._turns:
            seconds = HELD_SECONDS if self._stage.points.held else PATIENCE_SECONDS
            timer = self._loop.call_later(seconds, self._loop.stop)
            self._loop.settle()
            timer.cancel()

    def _turn_ended(self, task: asyncio.Task[None]) -> None:
        self._turns.remove(task)
        if not self._turns:
            self._loop.stop()

    async def _take_turn(self, step: Send, module: ModuleType) -> None:
        add = self._recorder.add
        here.set(Place(step.session, self._recorder.count("turn")))
        add(Received(step.text))
        on_purpose = getattr(module, "TurnFailed", ())
        try:
            agent = module.Agent(
                http=self._client(),
                key=self._case.key,
                model="model-a",
                tools={name: OfferedTool(tool) for name, tool in self._stage.tools.items()},
                workspace=self.workspace,
            )
            reply = await agent.reply(step.session, step.text)
            if type(reply) is not str:
                raise TypeError(f"`reply` must return a str, and it returned {reply!r:.200}")
        except asyncio.CancelledError:
            raise
        except BaseException as failure:
            # Until there are retries, to let the client's own error through is to fail the turn.
            if not isinstance(failure, (on_purpose, httpx.HTTPError)):
                self.slip = self.slip or failure
            add(Sent(str(failure) or type(failure).__name__, failed=True))
        else:
            add(Sent(reply))

    def _client(self) -> httpx.AsyncClient:
        asked = 0

        async def answer(request: httpx.Request) -> httpx.Response:
            nonlocal asked
            if (request.method, str(request.url)) != ("POST", BASE_URL + "chat/completions"):
                raise ValueError(f"{request.method} {request.url}: POST to chat/completions")
            if (asked := asked + 1) > MAX_REQUESTS:
                self.ran_away = True
                self._loop.stop()
                await asyncio.Future()
            given = await respond(chat, request.content, self._stage.model)
            if given.dropped:
                raise httpx.RemoteProtocolError("Server disconnected without sending a response.")

            async def body() -> AsyncIterator[bytes]:
                for chunk in given.chunks:
                    yield chunk

            return httpx.Response(given.status, headers=given.headers, content=body())

        transport = httpx.MockTransport(answer)
        return httpx.AsyncClient(base_url=BASE_URL, transport=transport, trust_env=False)
