"""The driver of a program, on real time. Each message is a process of its own."""

import asyncio
import json
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from nanocore.audit.environment import pointing_at, without_secrets
from nanocore.audit.program.command import Command, config
from nanocore.audit.program.processes import MAX_OUTPUT_BYTES, Family, Process
from nanocore.audit.rules import STDERR
from nanocore.audit.staging.scenario import Send
from nanocore.audit.staging.stage import Stage
from nanocore.record import (
    Crashed,
    Disk,
    Failure,
    Note,
    Place,
    Received,
    Record,
    Recorder,
    Request,
    Response,
    Sent,
    ToolEnd,
    ToolStart,
)
from nanocore.record.record import M

TICK = 0.05
QUIET_SECONDS = 1.0  # A held program that has done nothing for so long has saved what it will.
MAX_FAILURES = 20  # For one message, as are the next two.
MAX_MOMENTS = 3000
MAX_TIMEOUTS = 10
MAX_FILE_BYTES = 5_000_000
MAX_DISK_BYTES = 50_000_000


@dataclass(frozen=True)
class Program:
    command: Command
    timeout: float = 60.0  # For so long it may neither ask, call nor exit.
    start_seconds: float = 0.0  # How long it has been seen to take to its first request.


@dataclass
class Turn:
    place: Place
    first_moment: int
    began: float
    process: Process | None = None
    stopped_because: str = ""


class ProgramRecorder(Recorder):
    """A request over HTTP does not say which turn made it, so `whose` is asked."""

    def __init__(self, empty: Record) -> None:
        super().__init__(time.monotonic, empty)
        self.whose: Callable[[], Place] = Place
        self._open: dict[tuple[bool, int], Place] = {}  # Requests and tools' runs, by number.

    def add(self, moment: M, place: Place | None = None) -> M:
        if isinstance(moment, Crashed):
            self._open.clear()
        elif isinstance(moment, Request | ToolStart):
            place = self._open[isinstance(moment, Request), moment.number] = self.whose()
        elif isinstance(moment, Response | Failure | ToolEnd):
            place = self._open.pop((not isinstance(moment, ToolEnd), moment.number), None)
            if place is None:  # The server has only now noticed the kill.
                return moment
        return super().add(moment, place or Place())


class ProgramDriver:
    def __init__(self, program: Program, stage: Stage, folder: Path, url: str, key: str) -> None:
        self._program, self._stage, self._recorder = program, stage, stage.recorder
        self._workspace, config_file = folder / "workspace", folder / "config" / "config.json"
        self._values = {
            "workspace": str(self._workspace),
            "config": str(config_file),  # Not in the workspace, as the key is in it.
            "base_url": f"{url}/v1",
            "mcp_url": f"{url}/mcp",
        }
        self._workspace.mkdir()
        config_file.parent.mkdir()
        config_file.write_text(json.dumps(config(self._values, key), indent=2), encoding="utf-8")
        ours = pointing_at(url, key) | {"NANOCORE_MCP_URL": self._values["mcp_url"]}
        self._family = Family(without_secrets() | ours)
        self._running: dict[asyncio.Task[None], Turn] = {}
        self.turns: list[Turn] = []

    @property
    def place(self) -> Place:
        """Whose a request is that comes now. With two running, it is taken for the later one's."""
        return [Place(), *(turn.place for turn in self._running.values())][-1]

    def start(self) -> None:
        """Nothing runs between messages."""

    def send(self, step: Send) -> None:
        place = Place(step.session, self._recorder.count("turn"))
        self._recorder.add(Received(step.text), place)
        self.turns.append(turn := Turn(place, len(self._recorder.moments), time.monotonic()))
        words = self._program.command.filled(
            self._values | {"message": step.text, "session": step.session}
        )
        self._running[asyncio.create_task(self._take(turn, words))] = turn

    def crash(self) -> Disk:
        self.stop()
        return self.read_disk()

    def stop(self) -> None:
        while self._running:
            self._running.popitem()[0].cancel()
        self._family.kill()

    async def close(self) -> None:
        self.stop()
        await self._family.close()

    async def settle(self) -> None:
        """Wait until each message is done with or, while one is held, until all is quiet."""
        moments, points = self._recorder.moments, self._stage.points
        known, effort = len(moments), 0.0
        last_moment = last_effort = time.monotonic()
        while self._running:
            done, _ = await asyncio.wait(self._running, timeout=TICK, return_when="FIRST_COMPLETED")
            for task in done:
                del self._running[task]
                task.result()
            now = time.monotonic()
            if len(moments) > known:
                known, last_moment, last_effort = len(moments), now, now
            is_held = bool(points.waiting & points.held.keys())
            if is_held:
                before, (effort, is_waiting) = effort, self._family.effort()
                if is_waiting or effort - before > TICK / 3 or self._may_be_starting(now):
                    last_effort = now
                # One that spins while it waits is never quiet.
                if (
                    now - last_effort > QUIET_SECONDS
                    or now - last_moment > self._program.timeout / 3
                ):
                    return
            for turn in self._running.values():
                if reason := self._why_to_stop(turn, now, 0 if is_held else now - last_moment):
                    turn.stopped_because = reason
                    self._family.kill()

    def read_disk(self) -> Disk:
        """What can be read of the workspace, the smallest files first. Links are not followed."""
        sizes, files, room = {}, {}, MAX_DISK_BYTES
        for path in self._workspace.rglob("*"):
            with suppress(OSError):
                if path.is_file() and not path.is_symlink():
                    sizes[path] = min(path.stat().st_size, MAX_FILE_BYTES)
        for path in sorted(sizes, key=sizes.__getitem__):
            if (room := room - sizes[path]) >= 0:
                with suppress(OSError), path.open("rb") as file:
                    files[path.relative_to(self._workspace).as_posix()] = file.read(sizes[path])
        return Disk(dict(sorted(files.items())))

    async def _take(self, turn: Turn, words: list[str]) -> None:
        turn.process = process = await self._family.start(words)
        await process.exited.wait()
        with suppress(TimeoutError):
            await asyncio.wait_for(process.closed.wait(), 0.5)
        out, err, add = process.text(1), process.text(2), self._recorder.add
        if err:
            add(Note(STDERR + err), turn.place)
        if turn.stopped_because:
            add(Note(f"stopped, as {turn.stopped_because}" + f": {out}" * bool(out)), turn.place)
        else:
            add(Sent(out, failed=process.transport.get_returncode() != 0), turn.place)

    def _may_be_starting(self, now: float) -> bool:
        """A program may sleep as it starts. That looks just like waiting for a lock."""
        turn = self.turns[-1]
        has_asked = any(isinstance(m, Request) for m in self._recorder.moments[turn.first_moment :])
        return not has_asked and now - turn.began < 1.5 * self._program.start_seconds

    def _why_to_stop(self, turn: Turn, now: float, silence: float) -> str:
        moments, timeout = self._recorder.moments[turn.first_moment :], self._program.timeout
        if turn.process and turn.process.floods:
            return f"it printed more than {MAX_OUTPUT_BYTES // 1_000_000} MB"
        if silence > timeout:
            return f"it neither asked the model, called a tool nor exited for {timeout:g} s"
        if sum(isinstance(moment, Failure) for moment in moments) > MAX_FAILURES:
            return f"it was still asking after {MAX_FAILURES} failures"
        if len(moments) > MAX_MOMENTS or now - turn.began > MAX_TIMEOUTS * timeout:
            return "it went on and on"
        return ""
