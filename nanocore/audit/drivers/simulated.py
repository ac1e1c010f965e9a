"""Runs the build track's `Agent` on simulated time, with no socket and no process.

Each message gets the file loaded afresh, as a new process would. So what passes here remembers
through its workspace alone, and behaves the same as a program.
"""

import asyncio
import shutil
import signal
import sys
import tempfile
import traceback
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from threading import current_thread, main_thread
from types import CodeType, ModuleType

import httpx

from nanocore.audit.drivers.clock import set_clock
from nanocore.audit.drivers.command import AuditError
from nanocore.audit.formats.exchange import respond
from nanocore.audit.formats.paths import format_at, formats
from nanocore.audit.formats.sending import PING_SECONDS, HttpResponse
from nanocore.audit.formats.shapes import Shaping
from nanocore.audit.properties.notes import NOT_SERVED, STOPPED
from nanocore.audit.properties.turns import MAX_ROUNDS
from nanocore.audit.rules.case import Case
from nanocore.audit.staging.model import key_in
from nanocore.audit.staging.scenario import Send
from nanocore.audit.staging.simulation import SimulatedClock, SimulatedLoop
from nanocore.audit.staging.stage import Stage
from nanocore.messages import Json
from nanocore.record import Disk, Files, Note, Place, Received, Record, Recorder, Sent
from nanocore.record.recorder import here
from nanocore.tools.base import Tool

BASE_URL = "http://model.invalid/v1/"
CLIENT_TIMEOUT = 120.0  # Seconds, as the build track's program sets it.
HELD_SECONDS = 1.0  # How long the agent runs on once something is held.
PATIENCE_SECONDS = 3600.0
MAX_REAL_SECONDS = 60
MAX_REQUESTS = MAX_ROUNDS * 2 + 20  # For one message. A round may be refused once, as too long.


@dataclass(frozen=True)
class AgentFile:
    """A Python file with `Agent(http, key, model, tools, workspace).reply(session, text)`."""

    path: Path | str

    def run(self, case: Case) -> Record:
        # A dead agent keeps its files open, and Windows will not delete those.
        with tempfile.TemporaryDirectory(prefix="nanocore-", ignore_cleanup_errors=True) as folder:
            driver: SimulatedDriver = SimulatedDriver(
                case, lambda: self._load(driver.clock), Path(folder)
            )
            with _real_time_limit():
                return driver.run()

    def _load(self, clock: SimulatedClock) -> ModuleType:
        path = Path(self.path).resolve()
        module = sys.modules["agent_under_test"] = ModuleType("agent_under_test")
        module.__file__ = str(path)
        if str(path.parent) not in sys.path:  # As Python does for a script.
            sys.path.append(str(path.parent))
        try:
            exec(_compiled(path, path.read_bytes()), vars(module))
        except (Exception, SystemExit) as error:
            cause = traceback.format_exception_only(error)[-1].strip()
            raise AuditError(f"{self.path} cannot be loaded: {cause}") from None
        if not hasattr(module, "Agent"):
            raise AuditError(f"{self.path} has no class Agent. For a program, use -- COMMAND.")
        set_clock(module, clock)
        return module


@contextmanager
def _real_time_limit() -> Iterator[None]:
    """Simulated time cannot pass while the agent computes, or waits without asyncio."""
    if sys.platform in ("win32", "emscripten") or current_thread() is not main_thread():
        yield
        return

    def ring(*_: object) -> None:
        raise _Blocked

    before = signal.signal(signal.SIGALRM, ring), signal.alarm(MAX_REAL_SECONDS)
    try:
        yield
    except _Blocked:
        advice = "Look for an endless loop or a blocking wait, or audit it as a program."
        raise AuditError(
            f"One case took over {MAX_REAL_SECONDS} s of real time. {advice}"
        ) from None
    finally:
        signal.signal(signal.SIGALRM, before[0])
        signal.alarm(before[1])


class _Blocked(KeyboardInterrupt):
    """Neither asyncio nor an agent's `except Exception` stops it."""


@cache
def _compiled(path: Path, source: bytes) -> CodeType:
    return compile(source, path, "exec", dont_inherit=True)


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


class SimulatedDriver:
    def __init__(
        self,
        case: Case,
        load: Callable[[], ModuleType],
        folder: Path,
        max_requests: int = MAX_REQUESTS,
    ) -> None:
        self._max_requests = max_requests
        self._case, self._load, self._folder = case, load, folder
        self.clock, self._formats = SimulatedClock(), formats()
        self._recorder = Recorder(self.clock.monotonic, case.empty_record())
        self.stage = Stage(case.scenario, self._recorder)
        self._model, self._lives = Shaping(self.stage.model), 0
        self.workspace = folder / "workspace-0"
        self.workspace.mkdir()
        # Exceptions that the agent did not mean to raise, each with the reply that it became.
        self.slips: list[tuple[BaseException, Sent]] = []

    def run(self) -> Record:
        self.start()
        try:
            self._case.play(self)
            return self._recorder.record_with(Files(Disk.read(self.workspace)))
        finally:
            self.stop()

    def start(self) -> None:
        self._loop, self._turns = SimulatedLoop(self.clock), dict[asyncio.Task[None], Place]()
        self._loop.shortest_sleep, self._why_to_stop = self._time_between_polls, ""

    def send(self, step: Send) -> None:
        place = Place(step.session, self._recorder.count("turn"))
        self._recorder.add(Received(step.text), place)
        task = self._loop.spawn(self._take_turn(step, place, self._load()))
        self._turns[task] = place
        task.add_done_callback(self._turn_ended)

    def settle(self, *, time_passes: bool = True) -> None:
        points = self.stage.points
        if not (self._turns and time_passes):
            return
        if not points.is_holding:
            points.on_hold = self._loop.stop
            self._run_for(PATIENCE_SECONDS)
        if points.is_holding and not self._why_to_stop:
            points.on_hold = lambda: None
            self._run_for(HELD_SECONDS)
        elif self._turns:
            reason = self._why_to_stop or "it was still waiting after an hour of simulated time"
            for place in self._turns.values():
                self._recorder.add(Note(STOPPED + reason), place)
            self._loop.abandon()
            self.start()

    def crash(self) -> Disk:
        self._loop.abandon()
        # The dead agent is still in this process, with its files open and locked. On copies of
        # them, its locks are gone and what it had not flushed is lost, as after a real kill.
        self._lives += 1
        self.workspace = shutil.copytree(self.workspace, self._folder / f"workspace-{self._lives}")
        return Disk.read(self.workspace)

    def stop(self) -> None:
        self._loop.wind_down()

    def _time_between_polls(self) -> float:
        """A queued turn may poll a lock for minutes, which would be most of a search's work."""
        quiet_for = self.clock.elapsed - self._recorder.moments[-1].seconds
        return min(quiet_for / 10, 2.0) if len(self._turns) > 1 else 0.0

    def _run_for(self, seconds: float) -> None:
        timer = self._loop.call_later(seconds, self._loop.stop)
        self._loop.settle()
        timer.cancel()

    def _turn_ended(self, task: asyncio.Task[None]) -> None:
        del self._turns[task]
        if not self._turns:
            self._loop.stop()

    async def _take_turn(self, step: Send, place: Place, module: ModuleType) -> None:
        here.set(place)
        try:
            agent = module.Agent(
                http=self._client(),
                key=self._case.key,
                model="model-a",
                tools={name: OfferedTool(tool) for name, tool in self.stage.tools.items()},
                workspace=self.workspace,
            )
            reply = await agent.reply(step.session, step.text)
            if type(reply) is not str:
                raise TypeError(f"`reply` must return a str, and it returned {reply!r:.200}")
        except (asyncio.CancelledError, KeyboardInterrupt):
            raise
        except BaseException as failure:
            # Until there are retries, to let the client's own error through is to fail the turn.
            is_meant = isinstance(failure, (getattr(module, "TurnFailed", ()), httpx.HTTPError))
            text = str(failure) if is_meant else f"{type(failure).__name__}: {failure}"
            sent = self._recorder.add(Sent(text or type(failure).__name__, failed=True))
            self.slips += [] if is_meant else [(failure, sent)]
        else:
            self._recorder.add(Sent(reply))

    def _client(self) -> httpx.AsyncClient:
        asked = 0

        async def answer(request: httpx.Request) -> httpx.Response:
            nonlocal asked
            format = format_at(request.url.path, self._formats)
            if request.url.host != "model.invalid":
                raise ValueError(f"{request.method} {request.url}: POST to chat/completions")
            if (asked := asked + 1) > self._max_requests:
                self._why_to_stop = f"it was still asking after {self._max_requests} requests"
                self._loop.stop()
                await asyncio.Future()
            if not format or request.method != "POST":  # A sound agent may also ask for moderation.
                wanted = f"{request.method} {request.url.path[:100]}"
                self._recorder.add(Note(NOT_SERVED + wanted))
                reason = f"{wanted} is not served. POST to chat/completions."
                return httpx.Response(404, json={"error": {"message": reason}})
            given = await respond(format, request.content, self._model, key=key_in(request.headers))
            if given.dropped:
                raise httpx.RemoteProtocolError("Server disconnected without sending a response.")
            body = _Body(given, request.extensions["timeout"]["read"])
            return httpx.Response(given.status, headers=given.headers, stream=body)

        return httpx.AsyncClient(
            base_url=BASE_URL,
            headers={"Authorization": f"Bearer {self._case.key}"},
            timeout=CLIENT_TIMEOUT,
            transport=httpx.MockTransport(answer),
            trust_env=False,
        )


class _Body(httpx.AsyncByteStream):
    """It breaks, and times out, as one from a socket would."""

    def __init__(self, given: HttpResponse, timeout: float | None) -> None:
        self._given, self._timeout = given, timeout

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for chunk in self._given.chunks:
            yield chunk
        while self._given.ping:
            await asyncio.sleep(PING_SECONDS)
            yield self._given.ping
        if self._given.stalls:
            await asyncio.wait([asyncio.Future()], timeout=self._timeout)
            raise httpx.ReadTimeout("The read timed out.")
        if self._given.breaks:
            raise httpx.RemoteProtocolError("The peer closed the connection in mid-message.")

    async def aclose(self) -> None:
        self._given.left()
