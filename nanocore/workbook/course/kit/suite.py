"""Runs the tests that a learner wrote against a subject of the check's choosing."""

import inspect
import random
from collections.abc import Callable, Coroutine
from contextlib import ExitStack
from types import ModuleType
from typing import Any

import pytest

from nanocore.workbook.course.kit.answer_file import CheckFailed, Unwritten
from nanocore.workbook.course.kit.attempt import current, explain
from nanocore.workbook.course.kit.learners_tests import TestFile, label
from nanocore.workbook.course.watchdog import Hung

Subject = Callable[..., Any]

# The tests that hung on the reference. A process checks one answer, and need wait for each once.
hung: dict[str, Hung] = {}


class Suite:
    """The learner's `test_*` functions, which take the thing under test as `argument`.

    A subject is a class or a function. `run` runs an async test, by default with `asyncio.run`.
    A test fails once it has worked, or waited, for `patience` seconds. `called` is what a
    failure calls the reference.
    """

    def __init__(
        self,
        answer: ModuleType,
        argument: str,
        reference: Subject,
        *,
        run: Callable[[Coroutine[Any, Any, Any]], object] | None = None,
        patience: float = 1.5,
        called: str = "a correct version",
    ) -> None:
        self._file = TestFile(vars(answer), argument)
        self._argument = argument
        self._reference = reference
        self._run = run
        self._patience = patience
        self._called = called
        self._tests = self._file.tests
        if not self._tests:
            raise self._no_tests()

    def _no_tests(self) -> CheckFailed:
        if self._file.left_out:
            return CheckFailed(f"Your file has no test that can count.{self._left_out()}")
        return Unwritten("Your file has no tests yet: no top-level function is named test_...")

    def _left_out(self) -> str:
        notes = [f"\n{name} was left out: {why}." for name, why in self._file.left_out.items()]
        return "".join(notes[:5])

    def must_pass(self, subject: Subject | None = None, what: str = "") -> None:
        """Fail the check unless every test passes on `subject`, by default the reference."""
        for test in self._tests:
            if error := self._try(test, subject or self._reference):
                raise self._complaint(test, error, what or self._called)
        if all(label(test) in self._file.left_out for test in self._tests):
            raise self._no_tests()

    def must_catch(self, fault: Subject, what: str) -> None:
        """Fail the check unless one test fails on `fault` and passes on the reference."""
        unsound = None
        for test in self._tests:
            if not (on_fault := hung.get(label(test)) or self._try(test, fault)):
                continue
            # Again in a shuffled order, so that counting calls is no way to tell the two apart.
            again = [self._reference] * 2 + ([] if isinstance(on_fault, Hung) else [fault])
            random.Random(f"{current().check} {current().case} {label(test)}").shuffle(again)
            for subject in again:
                error = self._try(test, subject)
                if error and subject is not fault:
                    unsound = unsound or self._complaint(test, error, self._called)
                if bool(error) != (subject is fault):
                    break
            else:
                return
        missed = f"None of your tests catches {what}."
        if unsound:
            raise type(unsound)(
                f"{missed} To count, a test must pass on {self._called}.\n{unsound}",
                unsound.line,
            )
        raise CheckFailed(missed + self._left_out())

    def _complaint(self, test: pytest.Function, error: BaseException, what: str) -> CheckFailed:
        message, line = explain(error, current().answer)
        if isinstance(error, NotImplementedError) and line:
            return Unwritten(f"{label(test)} is not written yet.", line)
        if isinstance(error, Hung):
            message = f"It had not finished after {self._patience:g} s."
        line = line or test.obj.__code__.co_firstlineno
        return CheckFailed(f"{label(test)} fails on {what}:\n{message}{self._left_out()}", line)

    def _try(self, test: pytest.Function, subject: Subject) -> BaseException | None:
        if subject is self._reference and label(test) in hung:
            return hung[label(test)]
        disguised = _disguise(subject, self._argument)
        try:
            with ExitStack() as stack, current().watchdog.patience(self._patience):
                outcome = self._file.call(test, disguised, stack)
                if inspect.iscoroutine(outcome):
                    import asyncio

                    (self._run or asyncio.run)(outcome)
        except (pytest.skip.Exception, pytest.xfail.Exception):
            self._file.left_out[label(test)] = "it skips itself"
        except BaseException as error:
            if subject is self._reference and isinstance(error, Hung):
                hung[label(test)] = error
            return error
        return None


def _disguise(subject: Subject, name: str) -> Subject:
    """The same behaviour under a name, module and docstring that every subject shares."""
    if isinstance(subject, type):
        return type(name, (subject,), {"__module__": "subject", "__doc__": None})

    def plain(*args: Any, **kwargs: Any) -> Any:
        return subject(*args, **kwargs)

    async def awaited(*args: Any, **kwargs: Any) -> Any:
        return await subject(*args, **kwargs)

    wrapper = awaited if inspect.iscoroutinefunction(subject) else plain
    wrapper.__name__ = wrapper.__qualname__ = name
    return wrapper
