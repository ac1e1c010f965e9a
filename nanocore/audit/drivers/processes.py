"""Starts, watches and kills a program and all that it starts, on any system."""

import asyncio
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from uuid import uuid4

import psutil

from nanocore.audit.drivers.command import AuditError

MAX_OUTPUT_BYTES = 100_000_000
BUSY = (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP)
FAMILY = "NANOCORE_AUDIT_FAMILY"


class Process(asyncio.SubprocessProtocol):
    """It has ended when it exits, even if a child of its own still holds its output open."""

    transport: asyncio.SubprocessTransport

    def __init__(self) -> None:
        self.exited, self.closed = asyncio.Event(), asyncio.Event()
        self.printed = {1: bytearray(), 2: bytearray()}

    @property
    def floods(self) -> bool:
        return sum(map(len, self.printed.values())) > MAX_OUTPUT_BYTES

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self.printed[fd] += b"" if self.floods else data

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()


class Family:
    """All the processes of one rule. A variable marks them, so that a daemon is found too."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._mark = uuid4().hex
        self._environment = {**environment, FAMILY: self._mark}
        self._started: list[Process] = []
        self._strangers = set(psutil.pids())

    async def start(self, words: Sequence[str]) -> Process:
        process = Process()
        try:
            process.transport, _ = await asyncio.get_running_loop().subprocess_exec(
                lambda: process,
                *words,
                stdin=subprocess.DEVNULL,
                env=self._environment,
                start_new_session=True,
            )
        except OSError as error:
            raise AuditError(f"{words[0]} cannot be started: {error.strerror}.") from None
        self._started.append(process)
        return process

    def effort(self) -> tuple[float, bool]:
        """The CPU seconds used so far, and whether any thread is waiting for a core or a disk."""
        seconds, is_waiting = 0.0, False
        for member in self._descendants():
            with suppress(psutil.Error):
                seconds += sum(member.cpu_times()[:2])
                if sys.platform == "linux":  # Other systems call every process running.
                    states = (psutil.Process(thread.id).status() for thread in member.threads())
                    is_waiting |= any(state in BUSY for state in states)
        return seconds, is_waiting

    def listens(self, port: int | None) -> bool:
        """On that port or, with none, on any socket."""
        for member in self._descendants():
            with suppress(psutil.Error):
                for each in member.net_connections("all"):
                    is_unix = isinstance(each.laddr, str) and each.laddr  # These have no status.
                    is_wanted = port in (None, getattr(each.laddr, "port", 0))
                    if is_wanted and (is_unix or each.status == psutil.CONN_LISTEN):
                        return True
        return False

    def kill(self) -> None:
        """As `kill -9` does. Parents go first, so that none reacts to the death of a child."""
        members, deadline = self._descendants(), time.monotonic() + 5
        for process in self._started:
            pid = process.transport.get_pid()
            is_anothers_now = process.exited.is_set() and psutil.pid_exists(pid)
            if sys.platform != "win32" and not is_anothers_now:
                with suppress(OSError):
                    os.killpg(pid, signal.SIGKILL)
        while members := [m for m in [*members, *self._marked()] if _is_alive(m)]:
            for member in members:
                with suppress(psutil.Error):
                    member.kill()
            if time.monotonic() > deadline:
                break
            time.sleep(0.005)

    async def close(self) -> None:
        self.kill()
        for process in self._started:
            await process.exited.wait()
            process.transport.close()

    def _descendants(self) -> list[psutil.Process]:
        found = []
        for process in self._started:
            if not process.exited.is_set():
                with suppress(psutil.Error):
                    root = psutil.Process(process.transport.get_pid())
                    found += [root, *root.children(recursive=True)]
        return found

    def _marked(self) -> list[psutil.Process]:
        found = []
        for pid in set(psutil.pids()) - self._strangers:
            with suppress(psutil.Error, OSError):
                if (process := psutil.Process(pid)).environ().get(FAMILY) == self._mark:
                    found.append(process)
        return found


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
