"""A tool that runs the model's Python. It is no sandbox: the code can do all that you can."""

import asyncio
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from nanocore import log
from nanocore.clock import SYSTEM_CLOCK, Clock, ms_since
from nanocore.security.secrets import redact
from nanocore.tools.base import Tool, ToolError, taking

MAX_OUTPUT_BYTES = 1_000_000  # Code that prints more is stopped.
SHOWN_CHARS = 10_000
POLL_SECONDS = 0.02

# A list of what to pass on, since no list of what to hide could name every key.
INHERITED = ("PATH", "HOME", "USERPROFILE", "SYSTEMROOT", "LANG", "TMPDIR", "TEMP", "TMP")

Process = subprocess.Popen[bytes]


class RunCodeTool(Tool):
    name = "run_code"
    description = "Run a Python program in the workspace, and return what it prints."
    parameters = taking("code", code={"type": "string"})

    def __init__(self, workspace: Path, timeout_s: float = 30, clock: Clock = SYSTEM_CLOCK) -> None:
        self._workspace = workspace
        self._timeout_s = timeout_s
        self._clock = clock

    async def execute(self, code: str) -> str:
        started = self._clock.monotonic()
        # A file, not a pipe: reading a pipe would wait for every process that inherited it.
        with TemporaryFile() as file:
            with _python(code, self._workspace, file) as process:
                failure = await asyncio.to_thread(self._watch, process, file)
            output = _read_output(file)
        log.log(
            "nanocore.code.ran",
            code=code,
            exit_code=process.returncode,
            seconds=round(ms_since(self._clock, started) / 1000, 3),
            output=output,
        )
        if failure:
            raise ToolError(f"{failure}\n{output}".rstrip())
        return output

    def _watch(self, process: Process, output: IO[bytes]) -> str | None:
        """Block until the process ends or passes a limit. Return what went wrong, if anything."""
        deadline = time.monotonic() + self._timeout_s  # The child lives in real time.
        while time.monotonic() < deadline:
            with suppress(subprocess.TimeoutExpired):
                process.wait(POLL_SECONDS)
            if os.fstat(output.fileno()).st_size > MAX_OUTPUT_BYTES:
                return f"the code printed more than {MAX_OUTPUT_BYTES:,} bytes"
            if (exit_code := process.returncode) is not None:
                return f"the code ended with exit code {exit_code}" if exit_code else None
        return f"the code was stopped after {self._timeout_s:g} seconds"


@contextmanager
def _python(code: str, workspace: Path, output: IO[bytes]) -> Iterator[Process]:
    """Start the code. However the block ends, cancellation included, the code ends with it."""
    with TemporaryFile() as source:
        source.write(code.encode("utf-8", "replace"))
        source.seek(0)
        process = subprocess.Popen(
            [sys.executable, "-u", "-X", "utf8", "-"],
            stdin=source,
            stdout=output,
            stderr=subprocess.STDOUT,
            cwd=workspace,
            env={name: os.environ[name] for name in INHERITED if name in os.environ},
            start_new_session=True,  # Its own process group, which its children will share.
        )
        try:
            yield process
        finally:
            _kill_with_children(process)
            process.wait()


def _kill_with_children(process: Process) -> None:
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):  # They have all ended already.
            os.killpg(process.pid, signal.SIGKILL)
    elif process.poll() is None:
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)


def _read_output(file: IO[bytes]) -> str:
    """Both ends of a long output are kept, because a traceback comes last."""
    file.seek(0)
    text = redact(file.read(MAX_OUTPUT_BYTES).decode("utf-8", "replace")).replace("\r\n", "\n")
    if len(text) <= SHOWN_CHARS:
        return text
    half = SHOWN_CHARS // 2
    return f"{text[:half]}\n[{len(text) - SHOWN_CHARS} characters left out.]\n{text[-half:]}"
