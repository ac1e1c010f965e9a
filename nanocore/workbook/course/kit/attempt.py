"""The case that is running now, and how its failure is put into words."""

import errno
import traceback
from collections.abc import Iterable
from dataclasses import dataclass
from types import ModuleType
from typing import Any, ClassVar

from nanocore.workbook.course.kit.answer_file import AnswerFile, CheckBroken, CheckFailed
from nanocore.workbook.course.watchdog import Watchdog


@dataclass
class Attempt:
    answer: AnswerFile
    watchdog: Watchdog
    check: str
    case: int
    cases: int
    situation: str = ""
    why: str = ""
    drawing: object = ""
    is_located: bool = True  # Whether a failure points at what the check last used.
    waiting_at: int = 0  # The learner's line at which the latest run left a task waiting.

    running: ClassVar["Attempt | None"] = None

    def note_leftovers(self, tasks: Iterable[Any]) -> None:
        lines = []
        for task in tasks:
            step, line = task.get_coro(), 0
            while frame := getattr(step, "cr_frame", None):
                line = frame.f_lineno if self.answer.owns(frame) else line
                step = step.cr_await
            lines.append(line)
        self.waiting_at = max(lines, default=0)


def current() -> Attempt:
    if Attempt.running is None:
        raise RuntimeError("This part of the kit works only in a check run by `nanocore check`.")
    return Attempt.running


def only_one_file(name: str) -> str:
    return f"Only {name}.py is checked and handed in, so all code of your own has to be in it."


def explain(error: BaseException, answer: AnswerFile) -> tuple[str, int]:
    """Say what an exception means to the learner, and which of their lines it came through."""
    stack = list(traceback.walk_tb(error.__traceback__))
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
        stack += traceback.walk_tb(error.__traceback__)
    line = answer.innermost(reversed(stack))
    if isinstance(error, CheckFailed):
        return str(error), error.line or line
    if not line and error.__cause__ and (cause := explain(error.__cause__, answer))[1]:
        return cause
    return _wording(error, answer, in_answer=bool(line)), line


def is_harness_fault(error: BaseException, answer: AnswerFile) -> bool:
    """Whether a check raised this for a reason that cannot lie in what the answer gave it."""
    if isinstance(error, CheckFailed) or explain(error, answer)[1]:
        return False
    match error:
        case CheckBroken() | NameError() | ImportError() | OSError(errno=errno.ENOSPC):
            return True
        case AttributeError(obj=ModuleType() as module) if module.__name__ != answer.name:
            return True
    return not answer.touched


def _wording(error: BaseException, answer: AnswerFile, *, in_answer: bool) -> str:
    summary = f"{type(error).__name__}: {error}".removesuffix(": ")
    match error:
        case NotImplementedError() if in_answer:
            return "This is not written yet."
        case SystemExit():
            return "Your code called exit(). Return a value instead."
        case MemoryError():
            return "Your code ran out of memory. Does something grow without end?"
        case AttributeError() if str(error).startswith(f"module '{answer.name}' has no"):
            return f"Your file does not define `{error.name}`. Was it renamed or removed?"
        case ModuleNotFoundError(name=str(name)) if in_answer and "." not in name:
            return f"Your code raised {summary}\n{only_one_file(answer.name)}"
        case TypeError() if not in_answer and "await" in str(error):
            return f"A function of yours is awaited, so it must be an `async def`. {summary}"
        case AssertionError() if str(error):
            return str(error)
        case _ if type(error).__name__ == "Failed":  # From pytest.fail and pytest.raises.
            return str(error)
    if in_answer:
        return f"Your code raised {summary}"
    return f"The check could not use what your code gave it. {summary}"
