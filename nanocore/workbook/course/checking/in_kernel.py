"""Checks an answer in this process, for a browser, which has no other.

The process lives on, so what a check changes in it is put back, and the next loads all afresh.
"""

import contextlib
import os
import random
import sys
import tempfile
import time
from collections.abc import Iterator
from typing import Any
from unittest.mock import patch

from nanocore.audit.staging import simulation
from nanocore.workbook import browser
from nanocore.workbook.course.checking.child import NoKeyboard, Printed
from nanocore.workbook.course.checking.examiner import Examiner
from nanocore.workbook.course.checking.job import Job
from nanocore.workbook.course.checking.results import Result
from nanocore.workbook.course.checking.tally import tally
from nanocore.workbook.course.kit import suite
from nanocore.workbook.course.kit.attempt import Attempt, explain
from nanocore.workbook.course.kit.pytest_session import new_session
from nanocore.workbook.course.watchdog import TICK, Hung, Watchdog, still_running

SLOWER = 4  # How much more time a browser is given than a process.


class _Overtime(KeyboardInterrupt):
    """As a KeyboardInterrupt, it gets out of an event loop."""


class _Watchdog(Watchdog):
    """Has no thread. It is called in the middle of the answer's own work."""

    def __init__(self) -> None:
        super().__init__()
        self._last_tick = time.monotonic()

    def tick(self) -> None:
        now = time.monotonic()
        work, self._last_tick = min(now - self._last_tick, 1) / SLOWER, now  # A tab may sleep.
        if self._test is not None:
            if self._test.spend(work):
                raise Hung
        elif self._case is not None and self._case.spend(work):
            raise _Overtime

    def end_case(self) -> None:
        self._case = None


class _InKernel(Examiner):
    watchdog: _Watchdog

    def __init__(self, job: Job) -> None:
        self.steps: list[dict[str, Any]] = []
        super().__init__(job, self.steps.append)
        self.watchdog = _Watchdog()
        self._printed = Printed(job.limits.printed_bytes)

    def serve(self) -> None:
        screen = self._printed.as_text()
        with (
            patch.multiple(sys, stdin=NoKeyboard(), stdout=screen, stderr=screen),
            patch("builtins.input", lambda *_: sys.stdin.readline()),
            browser.ticking(TICK, self.watchdog.tick),
        ):
            self.examine(new_session())

    def before_case(self) -> None:
        self._printed.clear()
        self.watchdog.begin_case(self.job.limits.cpu_seconds, self.job.limits.wall_seconds)

    def on_error(self, error: BaseException) -> None:
        self.watchdog.end_case()
        if isinstance(error, _Overtime):
            _, line = explain(error, self.answer)
            self.stop("limit", still_running(self.job.limits.cpu_seconds * SLOWER), line)

    def printed(self) -> str:
        return self._printed.text()


def run(job: Job) -> Result:
    examiner = _InKernel(job)
    with left_as_it_was(job):
        examiner.serve()
    return tally(job, examiner.steps)


@contextlib.contextmanager
def left_as_it_was(job: Job) -> Iterator[None]:
    """Give a check a scratch folder, and afterwards undo what it did to this process."""
    folder, chance = str(job.exercise.folder), random.getstate()
    files = (*job.exercise.folder.iterdir(), job.exercise.file, *job.extra_checks)
    names = {path.stem for path in files}
    set_aside = {name: sys.modules.pop(name) for name in names & set(sys.modules)}
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
        contextlib.chdir(scratch),
        patch.object(tempfile, "tempdir", scratch),
        patch.object(sys, "path", list(sys.path)),
        patch.object(simulation, "leftover_watchers", []),
        patch.object(Attempt, "running", None),
        patch.dict(suite.hung),
        patch.dict(os.environ),
        browser.outside_the_notebook(),
    ):
        try:
            yield
        finally:
            for name, module in list(sys.modules.items()):
                if name in names or str(getattr(module, "__file__", "")).startswith(folder):
                    del sys.modules[name]
            sys.modules.update(set_aside)
            sys.path_importer_cache.pop(folder, None)
            random.setstate(chance)
