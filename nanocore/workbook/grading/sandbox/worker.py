"""`examine(task)` goes from bytes to a result, in any thread of any machine that has nanocore."""

import atexit
import compileall
import functools
import hashlib
import json
import os
import pickle
import queue
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from nanocore.errors import NanocoreError
from nanocore.workbook.course.authoring.wheel import package_files
from nanocore.workbook.course.checking.job import Job, Limits
from nanocore.workbook.course.checking.results import Result
from nanocore.workbook.course.exercise import Exercise

# All that an answer sees of the grader's environment: enough to start Python.
_ENVIRONMENT = """PATH HOME LANG LC_ALL LC_CTYPE TZ TMPDIR LD_LIBRARY_PATH PYTHONHOME PYTHONPATH
    PYTHONUSERBASE SYSTEMROOT TEMP TMP USERPROFILE APPDATA"""


@dataclass(frozen=True)
class Task:
    """One run of one answer: against the visible checks or, if they are given, the hidden ones."""

    exercise: str
    files: Mapping[str, bytes]  # The exercise's folder.
    hidden: bytes | None
    source: bytes
    seed: int
    limits: Limits
    runtime: str


class Lost(NanocoreError):
    """The run gave no result, which says nothing about the answer."""


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


@functools.cache
def runtime() -> str:
    """Changes whenever nanocore's code does."""
    return digest(package_files())


_idle: "queue.SimpleQueue[_Server]" = queue.SimpleQueue()


def examine(task: Task) -> Result:
    if task.runtime != runtime():
        raise NanocoreError("A worker has a different nanocore. Install the same one everywhere.")
    try:
        server = _idle.get_nowait()
    except queue.Empty:
        server = _Server()
    try:
        result = server.examine(task)
    except (OSError, ValueError) as error:
        server.close()
        raise Lost(f"The process that ran the checks gave no result ({error}).") from None
    _idle.put(server)
    return result


@atexit.register
def close_servers() -> None:
    while not _idle.empty():
        _idle.get().close()


class _Server:
    """The grader's end of a `forkserver`."""

    def __init__(self) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="nanocore-grading-")).resolve()
        kept = {name: os.environ[name] for name in _ENVIRONMENT.split() if name in os.environ}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.forkserver", str(self._folder)],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=kept | {"PYTHONHASHSEED": "0"},  # The order of a set must not change a mark.
            start_new_session=True,  # Ctrl+C is for the grader.
        )

    def examine(self, task: Task) -> Result:
        assert self._process.stdin and self._process.stdout
        exercise = Exercise.load(self._stage(task))
        extra: tuple[Path, ...] = ()
        if task.hidden is not None:
            extra = (self._folder / "hidden_checks.py",)
            extra[0].write_bytes(task.hidden)
        job = Job(exercise, task.source, task.seed, extra, task.limits, hidden_only=bool(extra))
        (self._folder / "job").write_bytes(pickle.dumps(job))
        (result := self._folder / "result").unlink(missing_ok=True)
        self._process.stdin.write(f"{json.dumps(str(exercise.folder))}\n".encode())
        self._process.stdout.readline()
        return Result.from_json(json.loads(result.read_bytes()))

    def _stage(self, task: Task) -> Path:
        """Write the exercise out, once."""
        folder = self._folder / digest(task.files)[:16] / task.exercise
        if not folder.exists():
            for name, content in task.files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(content)
            compileall.compile_dir(folder, quiet=2)
        return folder

    def close(self) -> None:
        self._process.communicate()
        shutil.rmtree(self._folder, ignore_errors=True)
