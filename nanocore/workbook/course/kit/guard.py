"""Keeps the learner's code out of code that would do the exercise for it."""

import functools
import inspect
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType, FrameType, ModuleType
from typing import Any

from nanocore.workbook.course.kit.answer_file import AnswerFile, CheckBroken, CheckFailed
from nanocore.workbook.course.kit.attempt import current


@contextmanager
def forbid(*targets: object, because: str) -> Iterator[None]:
    """Fail the check if the learner's code calls into a target during the block.

    A target is a function, a class, a module or package, or the dotted name of a module or
    package. The runtime and the check remain free to call it.
    """
    guard = _Guard(current().answer, targets, because)
    guard.look_back()
    before = sys.getprofile(), threading.getprofile()
    threading.setprofile(guard.watch)
    sys.setprofile(guard.watch)
    try:
        yield
        if sys.getprofile() != guard.watch:  # Python drops a hook that has raised anything.
            raise CheckFailed("Your code switched off the profile hook that this check relies on.")
    finally:
        sys.setprofile(before[0])
        threading.setprofile(before[1])
        guard.active = False
        if guard.breach:
            raise guard.breach


class _Guard:
    def __init__(self, answer: AnswerFile, targets: tuple[object, ...], because: str) -> None:
        self.active = True
        self.breach: CheckFailed | None = None
        self._answer = answer
        self._because = because
        self._outer = sys.getprofile()
        self._threads: set[object] = set()  # Those that the learner's code started.
        self._codes: set[CodeType] = set()
        self._packages: tuple[str, ...] = ()
        for target in targets:
            if isinstance(target, ModuleType | str):
                self._packages += (f"{getattr(target, '__name__', target)}.",)
            elif codes := _codes_of(target):
                self._codes |= codes
            else:
                raise CheckBroken(f"forbid() can watch only code written in Python, not {target!r}")

    def look_back(self) -> None:
        for code, (module, line) in self._answer.called_at_import.items():
            if self._forbids(code, module):
                raise CheckFailed(
                    f"{self._complaint(f'{module}.{code.co_qualname}')} The call runs when your "
                    'file is imported. Keep experiments under `if __name__ == "__main__":`.',
                    line,
                )

    def _forbids(self, code: CodeType, module: object) -> bool:
        return code in self._codes or f"{module}.".startswith(self._packages)

    def watch(self, frame: FrameType, event: Any, arg: Any) -> None:
        if self._outer:
            self._outer(frame, event, arg)
        if event == "call" and self.active:
            code, module = frame.f_code, frame.f_globals.get("__name__")
            if code is threading.Thread.start.__code__ and self._is_learners(frame):
                self._threads.add(frame.f_locals["self"])
            forbidden = self._forbids(code, module)
            if forbidden and not self._answer.owns(frame) and self._is_learners(frame):
                self._refuse(f"{module}.{code.co_qualname}", frame)
        elif event == "c_call" and arg is sys.setprofile and self._answer.owns(frame):
            self._refuse("sys.setprofile", frame)

    def _is_learners(self, frame: FrameType) -> bool:
        """Whether the learner made this call, or passed the code off as theirs."""
        code = frame.f_code
        receiver = frame.f_locals.get(code.co_varnames[0]) if code.co_argcount else None
        inherited = code.co_varnames[:1] == ("self",) and (
            type(receiver).__module__ == self._answer.name
        )
        return (
            inherited
            or threading.current_thread() in self._threads
            or any(self._answer.owns(caller) for caller, _ in traceback.walk_stack(frame))
            or any(code in _codes_of(taken) for taken in list(self._answer.taken.values()))
        )

    def _complaint(self, name: str) -> str:
        reason = self._because.removesuffix(".")
        return f"Your code called {name}, which is not allowed here: {reason}."

    def _refuse(self, name: str, frame: FrameType) -> None:
        line = self._answer.innermost(traceback.walk_stack(frame))
        self.breach = self.breach or CheckFailed(self._complaint(name), line)
        raise self.breach


def _codes_of(target: Any) -> set[CodeType]:
    if isinstance(target, functools.partial):
        return _codes_of(target.func)
    if isinstance(target, property):
        return _codes_of(target.fget)
    if isinstance(target, type):
        members = (member for member in vars(target).values() if not isinstance(member, type))
        return {code for member in members for code in _codes_of(member)}
    if inspect.isroutine(target):
        code = getattr(inspect.unwrap(target), "__code__", None)
        return {code} if code else set()
    return set()
