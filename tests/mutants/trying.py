"""Runs an exercise's checks on a changed solution, as far as the first that fails."""

import itertools
import mmap
import os
import select
import sys
import threading
from dataclasses import dataclass
from functools import cached_property, partial

from nanocore.errors import NanocoreError
from nanocore.workbook.course.checking.examiner import Examiner
from nanocore.workbook.course.checking.job import Job, Limits
from nanocore.workbook.course.checking.process import _Process
from nanocore.workbook.course.exercise import read_checks
from nanocore.workbook.grading.sandbox.confinement import Kernel

KERNEL = Kernel.probe()
LIMITS = Limits(wall_seconds=600)


class Checks:
    """The checks of an exercise and of its earlier stages. It learns which to try first."""

    def __init__(self, stages, solution):
        self._stages = {
            check: stage for stage in stages for check in read_checks(stage.checks_file)
        }
        self._lines = {check: self._lines_run_by(check, solution) for check in self._stages}
        self._kills = []

    def first_failure(self, mutant, suspect=None):
        """The result that rejects the mutant, or else None. `suspect` names a likely check."""

        def chance(check):
            lines = (line for name, line in self._kills if name == check.name)
            return check.name == suspect, sum(1 / (1 + abs(mutant.line - n)) ** 2 for n in lines)

        # A check that never comes to the changed statement cannot notice the change.
        able = [check for check, lines in self._lines.items() if lines & mutant.statement]
        able.sort(key=chance, reverse=True)
        for stage, checks in itertools.groupby(able, self._stages.get):
            result = _run(stage, tuple(checks), mutant.source)
            if result.first_failed:
                self._kills.append((result.first_failed.name, mutant.line))
                return result
        return None

    def _lines_run_by(self, check, solution):
        with mmap.mmap(-1, solution.count("\n") + 2) as seen:  # Shared with the checking process.
            if failed := _run(self._stages[check], (check,), solution, seen).first_failed:
                raise NanocoreError(f"The solution fails {check.name}: {failed.failure.message}")
            return {line for line, was_run in enumerate(seen[:]) if was_run}


@dataclass(frozen=True)
class _InOrder(Job):
    order: tuple = ()

    @cached_property
    def checks(self):
        return self.order


def _run(stage, checks, source, seen=None):
    """Like `process.run`, whose polling would cost as much as most mutants do."""
    job = _InOrder(
        stage, source.encode(), 0, (), LIMITS, partial(_prepare, stage, seen), order=checks
    )
    process = _Process(job, fork=True)
    ended = os.pidfd_open(process._pid)
    try:
        select.select([ended], [], [], LIMITS.wall_seconds)
        process.is_over()
    finally:
        os.close(ended)
        result = process.finish()
    return result


def _prepare(stage, seen, scratch):
    """Called in the checking process, which is thrown away afterwards."""
    report, filename = Examiner.report, str(stage.file)

    def report_and_stop(self, ending, *arguments, **named):
        report(self, ending or "finished", *arguments, **named)
        os._exit(0)

    def trace(frame, event, _):
        if frame.f_code.co_filename != filename:
            return None
        seen[frame.f_lineno or 0] = 1
        return trace

    Examiner.report = report_and_stop
    # A mutant may have lost its mock transport, or the test that keeps it in its folder.
    KERNEL.confine(stage.folder, scratch)
    if seen is not None:
        threading.settrace(trace)
        sys.settrace(trace)
