"""Runs a program in any language, on real time. Each message is a process of its own."""

import asyncio
import json
import socket
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from nanocore.audit.drivers.command import AuditError, Command, config
from nanocore.audit.drivers.effects import Effects
from nanocore.audit.drivers.output import excerpt, read_workspace
from nanocore.audit.drivers.processes import MAX_OUTPUT_BYTES, Family, Process
from nanocore.audit.drivers.recorder import ProgramRecorder
from nanocore.audit.environment import pointing_at, without_secrets
from nanocore.audit.exploring.scripting import KEY
from nanocore.audit.properties.notes import STDERR, STOPPED, UNREAD
from nanocore.audit.rules.case import Case
from nanocore.audit.rules.own_tools import OwnTools
from nanocore.audit.served.server import HOST
from nanocore.audit.served.tools import serving_stage
from nanocore.audit.staging.scenario import Send
from nanocore.audit.staging.stage import Stage
from nanocore.record import Disk, Failure, Files, Note, Place, Received, Record, Request, Sent

TICK = 0.05
QUIET_SECONDS = 1.0  # A held program that has done nothing for so long has saved what it will.
MAX_FAILURES = 40  # For one message, as are the next two.
MAX_MOMENTS = 3000
MAX_TIMEOUTS = 10


class Program:
    """A command with placeholders in it. `tools` names those of its own that may be called."""

    def __init__(
        self,
        *words: object,
        timeout: float = 60.0,  # For so long it may neither ask, call nor exit.
        tools: Sequence[str] = (),
        service: Sequence[object] | None = None,
    ) -> None:
        self.command, self.timeout, self.tools = Command(words), timeout, tools
        self.service = None if service is None else Command(service, is_service=True)
        # A service has the same key and the same address for its model in every case.
        self.key, self.model_port = KEY if self.service else "", 0
        self._one_at_a_time = threading.Lock() if self.service else nullcontext()
        # Its limits allow for no 500 rounds with summaries, and an own tool returns what it likes.
        self.cannot_meet = ["endless_calls"]
        self.cannot_meet += ["tool.long", "tool.huge", "tool.half_surrogate"] if tools else []
        # What has been seen of it: the time to its first request, and the tools that report.
        self.start_seconds, self.reporting = 0.0, set[str]()
        # Setting this ends every case, in any thread, with a KeyboardInterrupt.
        self.interrupted = threading.Event()

    def has(self, placeholder: str) -> bool:
        return any(each and each.has(placeholder) for each in (self.command, self.service))

    def run(self, case: Case) -> Record:
        case.model.own, case.model.tools_are_given = OwnTools(self.tools, self.reporting), False
        with (
            self._one_at_a_time,
            tempfile.TemporaryDirectory(prefix="nanocore-", ignore_cleanup_errors=True) as folder,
            closing(asyncio.new_event_loop()) as loop,
        ):
            try:
                record = ProgramDriver(self, case, Path(folder), loop).run()
            except InterruptedError:  # Inside a task, a KeyboardInterrupt would stop the loop.
                raise KeyboardInterrupt from None
        if asked := [request for request in record.of(Request) if request.turn]:
            waited = asked[0].seconds - record.of(Received)[0].seconds
            self.start_seconds = self.start_seconds or waited
        return record


program = Program


@dataclass
class _Turn:
    place: Place
    first_moment: int
    began: float
    process: Process | None = None
    stopped_because: str = ""


class ProgramDriver:
    """Its event loop, and so its server, runs only while it settles."""

    def __init__(
        self, program: Program, case: Case, folder: Path, loop: asyncio.AbstractEventLoop
    ) -> None:
        self._program, self._case, self._folder, self._loop = program, case, folder, loop
        self._workspace = folder / "workspace"
        self._recorder = ProgramRecorder(case.empty_record(real_time=True))
        self.stage = Stage(case.scenario, self._recorder)
        self._effects = Effects(case, self.stage)
        self._running: dict[asyncio.Task[None], _Turn] = {}
        self._service: Process | None = None
        # A service may keep its chats in a database of its own, which outlasts the case.
        self._prefix = f"{uuid4().hex[:8]}-" if program.service else ""

    def run(self) -> Record:
        url, over = self._loop.create_future(), asyncio.Event()

        def on_use() -> None:
            self._case.model.tools_are_given = True

        async def serve() -> None:
            port = self._program.model_port
            async with serving_stage(self.stage, self._effects, on_use, port) as address:
                if self._program.service:
                    self._program.model_port = int(address.rpartition(":")[2])
                url.set_result(address)
                await over.wait()

        server = self._loop.create_task(serve())
        self._loop.run_until_complete(asyncio.wait([url, server], return_when="FIRST_COMPLETED"))
        if server.done():
            server.result()  # It raises the reason.
        self._family = Family(self._prepare(url.result()))
        try:
            self._case.play(self)
            if self._service:
                self._loop.run_until_complete(self._let_the_service_finish())
            if self._effects.mistake:
                raise AuditError(self._effects.mistake)
            return self._effects.with_results(self._recorder.record_with(Files(self.crash())))
        finally:
            unfinished = [*self._running]  # After Ctrl-C, one may be in the middle of its start.
            self.stop()
            if unfinished:
                self._loop.run_until_complete(asyncio.wait(unfinished, timeout=5))
            self._loop.run_until_complete(self._family.close())
            over.set()
            self._loop.run_until_complete(server)

    def start(self) -> None:
        """Nothing runs until there is a message."""

    def send(self, step: Send) -> None:
        if self._program.service and (not self._service or self._service.exited.is_set()):
            self._note_the_services_output()
            self._loop.run_until_complete(self._start_service(self._program.service))
        place = Place(step.session, self._recorder.count("turn"))
        self._recorder.add(Received(step.text), place)
        turn = _Turn(place, len(self._recorder.moments), time.monotonic())
        values = self._values | {"message": step.text, "session": self._prefix + step.session}
        task = self._loop.create_task(self._take(turn, self._program.command.filled(values)))
        self._running[task] = turn

    def settle(self, *, time_passes: bool = True) -> None:
        if time_passes:
            self._loop.run_until_complete(self._settle())

    def crash(self) -> Disk:
        self.stop()
        self._note_the_services_output()
        disk, unread = read_workspace(self._workspace, self._case.key)
        for name in unread[:1]:
            self._recorder.add(Note(f"{UNREAD}{name}, in the workspace"))
        return disk

    def stop(self) -> None:
        while self._running:
            self._running.popitem()[0].cancel()
        self._family.kill()

    def _prepare(self, url: str) -> dict[str, str]:
        """Make the program's folder and config file, and return its environment."""
        config_file, key = self._folder / "config" / "config.json", self._case.key
        self._values = {
            "workspace": str(self._workspace),
            "config": str(config_file),  # Not in the workspace, as the key is in it.
            "base_url": f"{url}/v1",
            "mcp_url": f"{url}/mcp",
        }
        with socket.create_server((HOST, 0)) as free:
            self._values["port"] = str(free.getsockname()[1])
        self._workspace.mkdir()
        config_file.parent.mkdir()
        config_file.write_text(json.dumps(config(self._values, key), indent=2), encoding="utf-8")
        ours = {"NANOCORE_MCP_URL": f"{url}/mcp", "NANOCORE_EFFECT_URL": f"{url}/effect"}
        if self._program.service:  # It is always killed, which would lose what is in its buffers.
            ours["PYTHONUNBUFFERED"] = "1"
        return without_secrets() | pointing_at(url, key) | ours

    async def _start_service(self, command: Command) -> None:
        """It is ready once it listens. Nothing is sent before that, so no stranger gets it."""
        self._service = process = await self._family.start(command.filled(self._values))
        port = int(self._values["port"]) if self._program.has("port") else None
        deadline = time.monotonic() + self._program.timeout
        while not self._family.listens(port):
            if self._program.interrupted.is_set():
                raise InterruptedError
            if (has_ended := process.exited.is_set()) or time.monotonic() > deadline:
                self._family.kill()
                why = "ended" if has_ended else f"ran for {self._program.timeout:g} s"
                where = f"port {port}" if port else "any port"
                problem = f"The service {why}, and was never ready: it did not listen on {where}."
                raise AuditError(problem, "\n".join(await self._output(process)).strip())
            await asyncio.sleep(TICK)

    async def _let_the_service_finish(self) -> None:
        """It may log an error, with the key in it, only after it has answered."""
        effort, deadline = -1.0, time.monotonic() + 5 * QUIET_SECONDS
        while time.monotonic() < deadline:
            before, (effort, is_waiting) = effort, self._family.effort()
            if effort == before and not is_waiting:
                return
            await asyncio.sleep(2 * TICK)

    def _note_the_services_output(self) -> None:
        if process := self._service:
            self._service = None
            for text in filter(None, self._loop.run_until_complete(self._output(process))):
                self._recorder.add(Note(STDERR + text))

    async def _output(self, process: Process) -> list[str]:
        """Its stdout and its stderr, once it has ended."""
        await process.exited.wait()
        with suppress(TimeoutError):
            await asyncio.wait_for(process.closed.wait(), 0.5)
        return [_text(excerpt(process.printed[fd], self._case.key)) for fd in (1, 2)]

    async def _settle(self) -> None:
        """Wait until each message is done with or, while one is held, until all is quiet."""
        moments, timeout = self._recorder.moments, self._program.timeout
        known, effort = len(moments), 0.0
        last_moment = last_effort = time.monotonic()
        while self._running:
            if self._program.interrupted.is_set():
                raise InterruptedError
            done, _ = await asyncio.wait(self._running, timeout=TICK, return_when="FIRST_COMPLETED")
            for task in done:
                self._running.pop(task, None)
                task.result()
            now = time.monotonic()
            if len(moments) > known:
                known, last_moment, last_effort = len(moments), now, now
            if is_held := self.stage.points.is_holding:
                before, (effort, is_waiting) = effort, self._family.effort()
                if is_waiting or effort - before > TICK / 3 or self._may_be_starting(now):
                    last_effort = now
                # One that spins while it waits is never quiet.
                if now - last_effort > QUIET_SECONDS or now - last_moment > timeout / 3:
                    return
            for turn in self._running.values():
                if reason := self._why_to_stop(turn, now, 0 if is_held else now - last_moment):
                    turn.stopped_because = reason
                    self._family.kill()

    async def _take(self, turn: _Turn, words: list[str]) -> None:
        turn.process = process = await self._family.start(words)
        out, err = await self._output(process)
        add, code = self._recorder.add, process.transport.get_returncode()
        if err:
            add(Note(STDERR + err), turn.place)
        if reason := turn.stopped_because:
            add(Note(f"{UNREAD if process.floods else STOPPED}{reason}\n{out}".strip()), turn.place)
        else:
            add(Sent(out or (f"(It exited with {code}.)" if code else ""), code != 0), turn.place)

    def _may_be_starting(self, now: float) -> bool:
        """A program may sleep as it starts. That looks just like waiting for a lock."""
        return any(
            now - turn.began < 1.5 * self._program.start_seconds
            and not any(isinstance(m, Request) for m in self._recorder.moments[turn.first_moment :])
            for turn in self._running.values()
        )

    def _why_to_stop(self, turn: _Turn, now: float, silence: float) -> str:
        moments, timeout = self._recorder.moments[turn.first_moment :], self._program.timeout
        if turn.process and turn.process.floods:
            return f"it printed more than {MAX_OUTPUT_BYTES // 1_000_000} MB"
        if silence > timeout:
            return f"it neither asked the model, called a tool nor exited for {timeout:g} s"
        if sum(isinstance(moment, Failure) for moment in moments) > MAX_FAILURES:
            return f"it was still asking after {MAX_FAILURES} failures"
        if len(moments) > MAX_MOMENTS:
            return f"it passed the limit of {MAX_MOMENTS:,} moments"
        if now - turn.began > MAX_TIMEOUTS * timeout:
            return f"it was still at work after {MAX_TIMEOUTS * timeout:g} s"
        return ""


def _text(printed: bytes) -> str:
    return printed.decode(errors="replace").replace("\r\n", "\n").strip()
