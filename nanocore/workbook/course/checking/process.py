"""Checks each answer in a process of its own. `run(Job(exercise, source))` is the whole interface.

Where there is fork, the process is a copy of this one, which has already imported what checks
need. Elsewhere it is a new interpreter, but for a browser, which has only `in_kernel`.
"""

import contextlib
import functools
import gc
import importlib
import json
import os
import pickle
import pkgutil
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from nanocore.workbook.browser import IN_BROWSER
from nanocore.workbook.course.checking.job import Job
from nanocore.workbook.course.checking.results import Ending, Failure, Result
from nanocore.workbook.course.checking.tally import tally
from nanocore.workbook.course.exercise import Exercise, imports, parse
from nanocore.workbook.course.watchdog import still_running

CAN_FORK = sys.platform != "win32"
MAX_REPORT_BYTES = 4_000_000
_CHILD = "nanocore.workbook.course.checking.child"
_FROM_OUTSIDE = {getattr(signal, name, None) for name in ("SIGKILL", "SIGTERM", "SIGHUP")}


def run(job: Job, *, fork: bool = CAN_FORK) -> Result:
    """Check one answer. Whatever the answer does, the result has every check in it."""
    return run_all([job], fork=fork)[0]


def run_all(jobs: Iterable[Job], *, fork: bool = CAN_FORK) -> list[Result]:
    """Check several answers at once, on every core. Results are in the jobs' order."""
    if IN_BROWSER:
        from nanocore.workbook.course.checking import in_kernel

        return [in_kernel.run(job) for job in jobs]
    waiting, pause = list(enumerate(jobs))[::-1], 0.001
    running: dict[int, _Process] = {}
    results: dict[int, Result] = {}
    try:
        while waiting or running:
            while waiting and len(running) < (os.cpu_count() or 1):
                index, job = waiting.pop()
                running[index] = _Process(job, fork)
            time.sleep(pause := min(pause * 1.05, 0.01))  # Each look takes from a busy core.
            for index in [index for index, process in running.items() if process.is_over()]:
                results[index] = running.pop(index).finish()
    finally:
        for process in running.values():
            process.finish()
    return [results[index] for index in sorted(results)]


@functools.cache
def warm(exercise: Exercise, *trusted: Path) -> None:
    """Start pytest and import what an exercise's files import, once, so that no fork has to.

    So too for `trusted` answers. A learner's imports must never be run in this process.
    """
    child = importlib.import_module(_CHILD)
    with contextlib.suppress(Exception):  # The child meets each failure again, and reports it.
        child.session_for_forks()
    files = [file for file in exercise.folder.glob("*.py") if file != exercise.file]
    files += [exercise.scaffold_file] if exercise.shared else []
    own = {exercise.file.stem, *(file.stem for file in files)}
    for name in (name for file in (*files, *trusted) for name in _imports(file)):
        if name.partition(".")[0] not in own:
            with contextlib.suppress(Exception):
                pkgutil.resolve_name(name)
                if name.endswith(".Suite"):  # A learner's tests have a second pytest.
                    importlib.import_module("nanocore.workbook.course.kit.learners_tests").session()


def _imports(file: Path) -> Iterator[str]:
    with contextlib.suppress(Exception):  # A learner's stray file may not even parse.
        yield from imports(parse(file).body)


class _Process:
    def __init__(self, job: Job, fork: bool) -> None:
        self._job = job
        _ = job.checks  # Read now, so that an author's mistake is raised in this process.
        if fork:
            warm(job.exercise)
        self._held = held = contextlib.ExitStack()
        scratch = tempfile.TemporaryDirectory(prefix="nanocore-", ignore_cleanup_errors=True)
        self._scratch = Path(held.enter_context(scratch)).resolve()
        # Files rather than pipes: nothing can fill up, or be held open by a grandchild.
        self._reports = held.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._last_words = held.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._deadline = time.monotonic() + job.limits.wall_seconds
        self._status: int | None = None
        self._spawned = None if fork else self._spawn()
        self._pid = self._spawned.pid if self._spawned else self._fork()

    def _spawn(self) -> subprocess.Popen[bytes]:
        with tempfile.TemporaryFile() as request:
            pickle.dump((self._job, self._scratch), request)
            request.seek(0)
            return subprocess.Popen(
                [sys.executable, "-P", "-m", _CHILD],
                stdin=request,
                stdout=self._reports,
                stderr=self._last_words,
                env=os.environ | {"PYTHONHASHSEED": "0"},
                start_new_session=True,
            )

    def _fork(self) -> int:
        assert sys.platform != "win32"
        if pid := os.fork():
            return pid
        try:
            gc.freeze()  # A collection would touch, and so copy, every page of the parent's.
            os.setsid()
            signal.set_wakeup_fd(-1)
            os.dup2(self._reports.fileno(), 1)
            os.dup2(self._last_words.fileno(), 2)
            # The parent's open files include the reports of other answers. They are replaced
            # rather than closed, because objects here still hold their numbers.
            nowhere = os.open(os.devnull, os.O_RDWR)
            for number in map(int, os.listdir("/dev/fd")):  # noqa: PTH208
                if number > 2:
                    os.dup2(nowhere, number)
            sys.modules[_CHILD].serve(self._job, self._scratch)
        finally:
            os._exit(1)

    def is_over(self) -> bool:
        if self._spawned:
            self._status = self._spawned.poll()
        elif (waited := os.waitpid(self._pid, os.WNOHANG))[0]:
            self._status = os.waitstatus_to_exitcode(waited[1])
        return self._status is not None or time.monotonic() > self._deadline

    def finish(self) -> Result:
        """End the process and whatever it started, and read what it left."""
        with self._held:
            self._kill()
            steps = list(_steps(self._reports))
            began = any("case" in step for step in steps)
            return tally(self._job, steps, self._cause_of_death(began=began))

    def _kill(self) -> None:
        if sys.platform != "win32":
            if self._status is None:  # It may not have made its group yet.
                with contextlib.suppress(ProcessLookupError):
                    os.kill(self._pid, signal.SIGKILL)
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._pid, signal.SIGKILL)
        elif self._status is None:
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(self._pid)], capture_output=True)
        if self._spawned:
            self._spawned.wait()
        elif self._status is None:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(self._pid, 0)

    def _cause_of_death(self, *, began: bool) -> tuple[Ending, Failure]:
        """`began` is whether any of the answer has run."""
        limits, status = self._job.limits, self._status
        ending: Ending = "crashed"
        if status is None:
            ending = "interrupted"
            message = f"The checks had not finished after {limits.wall_seconds:g} s."
        elif status < 0 and -status in _FROM_OUTSIDE:
            ending = "interrupted"
            message = f"The checking process was ended by {signal.Signals(-status).name}."
        elif not began:
            said = _read(self._last_words).decode(errors="replace").strip()[-1000:]
            return "broken", Failure(f"The checker did not start. {said}".strip())
        elif sys.platform != "win32" and status == -signal.SIGPROF:
            ending, message = "limit", still_running(limits.cpu_seconds)
        elif status < 0:
            message = f"Your code crashed Python: {signal.strsignal(-status)}."
        else:
            message = f"Your code ended the process with status {status}, as os._exit() does."
        name = re.escape(self._job.exercise.file.name.encode())
        found = re.search(rb'File ".*\b%s", line (\d{1,7})' % name, _read(self._last_words))
        line = int(found[1]) if found else 0
        code = b"".join(self._job.source.splitlines()[line - 1 : line]) if line else b""
        return ending, Failure(message, line=line, code=code.decode(errors="replace").strip()[:200])


def _read(file: IO[bytes]) -> bytes:
    file.seek(0)
    return file.read(MAX_REPORT_BYTES)


def _steps(reports: IO[bytes]) -> Iterator[dict[str, Any]]:
    for line in _read(reports).splitlines():
        with contextlib.suppress(ValueError, RecursionError):  # The last may be cut short.
            if isinstance(step := json.loads(line), dict):
                yield step
