"""Runs a program in any language, on real time. Each message is a process of its own."""

import asyncio
import json
import tempfile
import threading
import time
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from nanocore.audit.drivers.command import Command, config
from nanocore.audit.drivers.output import excerpt, read_workspace
from nanocore.audit.drivers.processes import MAX_OUTPUT_BYTES, Family, Process
from nanocore.audit.drivers.recorder import ProgramRecorder
from nanocore.audit.environment import pointing_at, without_secrets
from nanocore.audit.properties.notes import STDERR, STOPPED, UNREAD
from nanocore.audit.rules.case import Case
from nanocore.audit.served.tools import serving_stage
from nanocore.audit.staging.scenario import Send
from nanocore.audit.staging.stage import Stage
from nanocore.record import Disk, Failure, Files, Note, Place, Received, Record, Request, Sent

TICK = 0.05
QUIET_SECONDS = 1.0  # A held program that has done nothing for so long has saved what it will.
MAX_FAILURES = 40  # For one message, as are the next two.
MAX_MOMENTS = 3000
MAX_TIMEOUTS = 10


@dataclass
class Program:
    command: Command
    timeout: float = 60.0  # For so long it may neither ask, call nor exit.
    start_seconds: float = 0.0  # How long it has been seen to take to its first request.
    # Cases run in threads, which Ctrl-C does not reach. Setting this ends them all.
    interrupted: threading.Event = field(default_factory=threading.Event)

    def run(self, case: Case) -> Record:
        with (
            tempfile.TemporaryDirectory(prefix="nanocore-", ignore_cleanup_errors=True) as folder,
            closing(asyncio.new_event_loop()) as loop,
        ):
            record = ProgramDriver(self, case, Path(folder), loop).run()
        first = next((request.seconds for request in record.of(Request)), 0)
        self.start_seconds = self.start_seconds or first
        return record


def program(*words: object, timeout: float = Program.timeout) -> Program:
    """A command, with `{message}` and the other placeholders in it."""
    (command := Command([*map(str, words)])).check()
    return Program(command, timeout)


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
        self._running: dict[asyncio.Task[None], _Turn] = {}

    def run(self) -> Record:
        url, over = self._loop.create_future(), asyncio.Event()

        async def serve() -> None:
            async with serving_stage(self.stage) as address:
                url.set_result(address)
                await over.wait()

        server = self._loop.create_task(serve())
        self._loop.run_until_complete(asyncio.wait([url, server], return_when="FIRST_COMPLETED"))
        if server.done():
            server.result()  # It raises the reason.
        self._family = Family(self._prepare(url.result()))
        try:
            self._case.play(self)
            return self._recorder.record_with(Files(self.crash()))
        finally:
            self.stop()
            self._loop.run_until_complete(self._family.close())
            over.set()
            self._loop.run_until_complete(server)

    def start(self) -> None:
        """Nothing runs between messages."""

    def send(self, step: Send) -> None:
        place = Place(step.session, self._recorder.count("turn"))
        self._recorder.add(Received(step.text), place)
        turn = _Turn(place, len(self._recorder.moments), time.monotonic())
        values = self._values | {"message": step.text, "session": step.session}
        task = self._loop.create_task(self._take(turn, self._program.command.filled(values)))
        self._running[task] = turn

    def settle(self, *, time_passes: bool = True) -> None:
        if time_passes:
            self._loop.run_until_complete(self._settle())

    def crash(self) -> Disk:
        self.stop()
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
        self._workspace.mkdir()
        config_file.parent.mkdir()
        config_file.write_text(json.dumps(config(self._values, key), indent=2), encoding="utf-8")
        return without_secrets() | pointing_at(url, key) | {"NANOCORE_MCP_URL": f"{url}/mcp"}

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
                del self._running[task]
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
        await process.exited.wait()
        with suppress(TimeoutError):
            await asyncio.wait_for(process.closed.wait(), 0.5)
        out, err = (_text(excerpt(process.printed[fd], self._case.key)) for fd in (1, 2))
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
