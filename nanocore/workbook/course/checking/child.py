"""The process in which one answer is checked: no keyboard, capped output, and limits.

It writes a line of JSON for each step to what was its standard output, and Python's last words,
if it dies, to what was its standard error. `process` reads both once it has ended.
"""

import faulthandler
import functools
import gc
import io
import json
import os
import pickle
import signal
import sys
import tempfile
import threading
import traceback
from pathlib import Path
from typing import Any, NoReturn

from nanocore.workbook.course.checking.examiner import Examiner
from nanocore.workbook.course.checking.job import Job, Limits
from nanocore.workbook.course.kit.answer_file import CheckFailed
from nanocore.workbook.course.kit.pytest_session import new_session

MB = 2**20
# Starting one takes longer than most checks. So a process starts one, and each fork uses its copy.
session_for_forks = functools.cache(new_session)


class Printed(io.RawIOBase):
    """Keeps the start of what is written, and counts the rest."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._kept = b""
        self._total = 0

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 1

    def write(self, data: Any) -> int:
        self._kept += bytes(data[: self._limit - len(self._kept)])
        self._total += len(data)
        return len(data)

    def as_text(self) -> io.TextIOBase:
        raw: Any = self
        return io.TextIOWrapper(raw, "utf-8", "backslashreplace", write_through=True)

    def clear(self) -> None:
        self._kept, self._total = b"", 0

    def text(self) -> str:
        more = self._total - len(self._kept)
        text = self._kept.decode(errors="replace").rstrip()
        return f"{text}\n... and {more:,} more bytes" if more else text


class NoKeyboard(io.TextIOBase):
    def read(self, size: int | None = -1) -> NoReturn:
        raise CheckFailed("Your code waits for input(), but nobody types during a check.")

    readline = read


class _Contained(Examiner):
    def __init__(self, job: Job, scratch: Path) -> None:
        reports, self._last_words = os.dup(1), os.dup(2)
        dumps = json.dumps

        def send(step: dict[str, Any]) -> None:
            os.write(reports, f"{dumps(step)}\n".encode())

        super().__init__(job, send)
        self._scratch = scratch
        self._parent = os.getppid()
        self._printed = Printed(job.limits.printed_bytes)
        nowhere = os.open(os.devnull, os.O_RDWR)
        for stream in (0, 1, 2):
            os.dup2(nowhere, stream)
        sys.stdin = NoKeyboard()
        sys.stdout = sys.stderr = self._printed.as_text()
        sys.breakpointhook = lambda *_, **__: print("(breakpoint() stops only with --pdb)")

    def serve(self) -> None:
        try:
            self.examine(session_for_forks())
        except BaseException:
            traceback.print_exc(-1)
        # Only read if no ending was sent. It says why pytest would not start.
        os.write(self._last_words, self.printed().encode())

    def before_answer(self) -> None:
        faulthandler.enable(self._last_words)
        if sys.platform != "win32":
            signal.signal(signal.SIGPROF, signal.SIG_DFL)
            faulthandler.register(signal.SIGPROF, self._last_words, chain=True)
        _set_limits(self.job.limits)
        if self.job.confine:
            self.job.confine(self._scratch)
        self.watchdog.start(self._give_up, self._end_if_orphaned)

    def before_case(self) -> None:
        self._printed.clear()
        self.watchdog.begin_case(self.job.limits.cpu_seconds, self.job.limits.idle_seconds)

    def on_error(self, error: BaseException) -> None:
        if isinstance(error, MemoryError) and sys.platform == "linux":
            import resource

            _, reserve = resource.getrlimit(resource.RLIMIT_DATA)
            resource.setrlimit(resource.RLIMIT_DATA, (reserve, reserve))

    def printed(self) -> str:
        return self._printed.text()

    def _give_up(self, complaint: str) -> None:
        frames = sys._current_frames()
        threads = [frames[threading.main_thread().ident or 0], *frames.values()]
        stack = (step for frame in threads for step in traceback.walk_stack(frame))
        self.report("limit", complaint, self.answer.innermost(stack))
        os._exit(0)

    def _end_if_orphaned(self) -> None:
        if sys.platform != "win32" and os.getppid() != self._parent:
            os.killpg(0, signal.SIGKILL)


def _set_limits(limits: Limits) -> None:
    if sys.platform == "win32":
        return
    import resource

    def lower(kind: int, soft: int, reserve: int = 0) -> None:
        _, ceiling = resource.getrlimit(kind)
        if ceiling == resource.RLIM_INFINITY or soft + reserve <= ceiling:
            resource.setrlimit(kind, (soft, soft + reserve))

    lower(resource.RLIMIT_CORE, 0)
    lower(resource.RLIMIT_FSIZE, limits.file_mb * MB)
    if sys.platform == "linux":
        in_use = int(Path("/proc/self/statm").read_bytes().split()[5]) * resource.getpagesize()
        # The reserve is for describing the failure.
        lower(resource.RLIMIT_DATA, in_use + limits.memory_mb * MB, reserve=32 * MB)


def serve(job: Job, scratch: Path) -> NoReturn:
    """Check the job and end the process, without waiting for any thread that the answer left."""
    try:
        gc.set_threshold(20_000)  # At Python's own 700, collecting takes a twelfth of a check.
        os.chdir(scratch)
        tempfile.tempdir = os.environ["TMPDIR"] = str(scratch)
        _Contained(job, scratch).serve()
    finally:
        os._exit(0)


if __name__ == "__main__":
    serve(*pickle.load(sys.stdin.buffer))
