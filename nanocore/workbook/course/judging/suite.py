"""Runs the tests that a learner wrote against a subject of the check's choosing."""

import inspect
import itertools
import random
import tempfile
from collections.abc import Callable, Coroutine, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

from nanocore.workbook.course.judging.answer_file import CheckFailed
from nanocore.workbook.course.judging.attempt import current, explain
from nanocore.workbook.course.judging.watchdog import Hung

Subject = Callable[..., Any]

# The tests that hung on the reference. A process checks one answer, and need wait for each once.
_hung: dict[str, Hung] = {}


@dataclass(frozen=True)
class _Test:
    label: str
    function: Callable[..., Any]
    parameters: dict[str, object]


class Suite:
    """The learner's `test_*` functions, which take the thing under test as `argument`.

    A subject is a class or a function. `run` runs an async test, by default with `asyncio.run`.
    A test fails once it has worked, or waited, for `patience` seconds.
    """

    def __init__(
        self,
        answer: ModuleType,
        argument: str,
        reference: Subject,
        *,
        run: Callable[[Coroutine[Any, Any, Any]], object] | None = None,
        patience: float = 1.5,
    ) -> None:
        self._names = vars(answer)
        self._argument = argument
        self._reference = reference
        self._run = run
        self._patience = patience
        self._tests = [
            test
            for name, value in self._names.items()
            if name.startswith("test_") and inspect.isfunction(value)
            for test in _expand(name, value)
        ]
        if not self._tests:
            raise CheckFailed("Your file has no tests yet: no top-level function is named test_...")

    def must_pass(self, subject: Subject | None = None, what: str = "a correct version") -> None:
        """Fail the check unless every test passes on `subject`, by default the reference."""
        for test in self._tests:
            if error := self._try(test, subject or self._reference):
                raise self._complaint(test, error, what)

    def must_catch(self, fault: Subject, what: str) -> None:
        """Fail the check unless one test fails on `fault` and passes on the reference."""
        unsound = None
        for test in self._tests:
            if not (on_fault := _hung.get(test.label) or self._try(test, fault)):
                continue
            # Again in a shuffled order, so that counting calls is no way to tell the two apart.
            again = [self._reference] * 2 + ([] if isinstance(on_fault, Hung) else [fault])
            random.Random(f"{current().check} {current().case} {test.label}").shuffle(again)
            for subject in again:
                error = self._try(test, subject)
                if error and subject is not fault:
                    unsound = unsound or self._complaint(test, error, "a correct version")
                if bool(error) != (subject is fault):
                    break
            else:
                return
        missed = f"None of your tests catches {what}."
        if unsound:
            raise CheckFailed(
                f"{missed} To count, a test must pass on a correct version.\n{unsound}",
                unsound.line,
            )
        raise CheckFailed(missed)

    def _complaint(self, test: _Test, error: BaseException, what: str) -> CheckFailed:
        message, line = explain(error, current().answer)
        if isinstance(error, NotImplementedError) and line:
            return CheckFailed(f"{test.label} is not written yet.", line)
        if isinstance(error, Hung):
            message = f"It had not finished after {self._patience:g} s."
        line = line or test.function.__code__.co_firstlineno
        return CheckFailed(f"{test.label} fails on {what}:\n{message}", line)

    def _try(self, test: _Test, subject: Subject) -> BaseException | None:
        if subject is self._reference and test.label in _hung:
            return _hung[test.label]
        given = {self._argument: _disguise(subject, self._argument), **test.parameters}
        try:
            with ExitStack() as stack, current().watchdog.patience(self._patience):
                outcome = self._call(test.function, given, stack)
                if inspect.iscoroutine(outcome):
                    import asyncio

                    (self._run or asyncio.run)(outcome)
        except BaseException as error:
            if subject is self._reference and isinstance(error, Hung):
                _hung[test.label] = error
            return error
        return None

    def _call(self, function: Callable[..., Any], given: dict[str, Any], stack: ExitStack) -> Any:
        parameters = inspect.signature(function).parameters.values()
        wanted = [each.name for each in parameters if each.default is each.empty]
        for name in wanted:
            if name not in given:
                given[name] = self._fixture(name, given, stack)
        return function(
            **{each.name: given[each.name] for each in parameters if each.name in given}
        )

    def _fixture(self, name: str, given: dict[str, Any], stack: ExitStack) -> object:
        if name == "tmp_path":
            return Path(tempfile.mkdtemp())
        if name == "monkeypatch":
            return stack.enter_context(pytest.MonkeyPatch.context())
        function = getattr(self._names.get(name), "__wrapped__", None)  # By @pytest.fixture.
        if inspect.isgeneratorfunction(function):
            return stack.enter_context(_finishing(self._call(function, given, stack)))
        if inspect.isfunction(function) and not _is_async(function):
            return self._call(function, given, stack)
        raise CheckFailed(
            f"It asks for `{name}`. A test can ask for `{self._argument}`, `tmp_path`, "
            "`monkeypatch`, and fixtures in your file that are not async."
        )


def _is_async(function: object) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)


@contextmanager
def _finishing(fixture: Iterator[object]) -> Iterator[object]:
    try:
        yield next(fixture)
    finally:
        next(fixture, None)


def _expand(name: str, function: Callable[..., Any]) -> Iterator[_Test]:
    """One test for each combination of its `pytest.mark.parametrize` rows."""
    marks = [mark for mark in getattr(function, "pytestmark", ()) if mark.name == "parametrize"]
    for rows in itertools.product(*(_rows(*mark.args, **mark.kwargs) for mark in marks)):
        parameters = {key: value for row in rows for key, value in row.items()}
        shown = ", ".join(f"{key}={value!r:.40}" for key, value in parameters.items())
        yield _Test(f"{name}({shown})" if shown else name, function, parameters)


def _rows(argnames: Any, argvalues: Any, **_: object) -> Iterator[dict[str, object]]:
    names = argnames.replace(",", " ").split() if isinstance(argnames, str) else argnames
    for row in argvalues:
        if isinstance(row, type(pytest.param())):
            row = row.values
        elif isinstance(argnames, str) and len(names) == 1:
            row = (row,)
        yield dict(zip(names, row, strict=True))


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
