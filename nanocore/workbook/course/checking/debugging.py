"""Replays checks in this process, under pdb and with no limits."""

import pdb
import sys
from types import FrameType
from typing import Any

from nanocore.workbook.course.checking.examiner import Examiner
from nanocore.workbook.course.checking.in_kernel import left_as_it_was
from nanocore.workbook.course.checking.job import Job
from nanocore.workbook.course.checking.results import Result
from nanocore.workbook.course.checking.tally import tally
from nanocore.workbook.course.kit.answer_file import CheckFailed
from nanocore.workbook.course.kit.pytest_session import new_session


class _Debugged(Examiner):
    def before_case(self) -> None:
        sys.settrace(self._stop_on_entry)

    def _stop_on_entry(self, frame: FrameType, event: str, arg: object) -> Any:
        if self._module is None or not self.answer.owns(frame):
            return None
        print("Stopped in your code. n: next line, s: step in, p NAME: print, c: go on, q: quit.")
        debugger = pdb.Pdb(nosigint=True)
        debugger.set_trace(frame)
        return debugger.trace_dispatch

    def on_error(self, error: BaseException) -> None:
        sys.settrace(None)
        if isinstance(error, KeyboardInterrupt) or type(error).__name__ == "BdbQuit":
            self.stop("crashed", "You stopped the check.")
        trace = error.__traceback__
        while trace and not self.answer.owns(trace.tb_frame):
            trace = trace.tb_next
        if trace and not isinstance(error, CheckFailed):
            print(f"Your code raised {error!r}. This is where; c goes on.")
            pdb.post_mortem(trace)


def debug(job: Job) -> Result:
    """Stop at the learner's first line in each case, and again where their code raises."""
    steps: list[dict[str, Any]] = []
    with left_as_it_was(job):
        try:
            _Debugged(job, steps.append).examine(new_session())
        finally:
            sys.settrace(None)
    return tally(job, steps)
