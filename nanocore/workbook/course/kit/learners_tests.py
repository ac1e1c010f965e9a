"""Finds the tests in a learner's file, and calls one with its fixtures, as pytest would.

A second pytest session could do it, but makes such a check about half again as slow.
"""

import inspect
import itertools
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pytest
from _pytest.fixtures import getfixturemarker

from nanocore.workbook.course.kit.answer_file import CheckFailed

_XUNIT = ("setup_function", "teardown_function", "setup_module", "teardown_module")


@dataclass(frozen=True)
class _Fixture:
    function: Callable[..., Any]
    params: tuple[object, ...] | None
    autouse: bool


@dataclass(frozen=True)
class Test:
    label: str
    function: Callable[..., Any]
    arguments: dict[str, object]  # From `pytest.mark.parametrize`.
    params: dict[str, object]  # For each fixture that has them, its `request.param`.
    uses: tuple[str, ...]  # The fixtures that it gets without asking.


class TestFile:
    """`argument` is supplied by the check, in place of any fixture of that name."""

    def __init__(self, names: dict[str, Any], argument: str) -> None:
        self._names = names
        self._argument = argument
        self._fixtures = {
            marker.name or name: _Fixture(value.__wrapped__, marker.params, marker.autouse)
            for name, value in names.items()
            if (marker := getfixturemarker(value)) and (marker.name or name) != argument
        }
        self.left_out: dict[str, str] = {}  # What pytest would run and this does not, and why.
        self.tests: list[Test] = []
        for name, value in names.items():
            if name.startswith("test_") and inspect.isfunction(value):
                self._add(name, value)
            elif name.startswith("Test") and any(key[:5] == "test_" for key in dir(value)):
                self.left_out[name] = "tests have to be top-level functions"
            elif name in _XUNIT:
                self.left_out[name] = "use a fixture with autouse=True"

    def _add(self, name: str, function: Callable[..., Any]) -> None:
        everywhere = self._names.get("pytestmark", [])
        marks = [*getattr(function, "pytestmark", ())]
        marks += everywhere if isinstance(everywhere, list | tuple) else [everywhere]
        try:
            self.tests += self._expand(name, function, marks)
        except Exception as error:
            message = f"The marks of {name} cannot be used. {type(error).__name__}: {error}"
            raise CheckFailed(message, function.__code__.co_firstlineno) from None

    def _expand(self, name: str, function: Callable[..., Any], marks: list[Any]) -> Iterator[Test]:
        """One test for each combination of its parametrize rows and its fixtures' params."""
        uses = [key for key, fixture in self._fixtures.items() if fixture.autouse]
        uses += [key for mark in marks if mark.name == "usefixtures" for key in mark.args]
        tables = [[*_rows(*m.args, **m.kwargs)] for m in marks if m.name == "parametrize"]
        direct = {key for table in tables for row, _ in table for key in row}
        varied = [
            key
            for key in self._needed([*uses, *_wanted(function)])
            if self._fixtures[key].params is not None and key not in direct
        ]
        tables += [[*_rows(key, self._fixtures[key].params)] for key in varied]
        for rows in itertools.product(*tables):
            values = {key: value for row, _ in rows for key, value in row.items()}
            shown = ", ".join(f"{key}={value!r:.40}" for key, value in values.items())
            label = f"{name}({shown})" if shown else name
            if reason := self._set_aside([*marks, *(mark for _, own in rows for mark in own)]):
                self.left_out[label] = reason
            else:
                params = {key: values.pop(key) for key in varied}
                yield Test(label, function, values, params, tuple(uses))

    def _needed(self, names: list[str]) -> list[str]:
        """The file's fixtures that these names lead to."""
        found: list[str] = []
        while names:
            if (name := names.pop(0)) in self._fixtures and name not in found:
                found.append(name)
                names += _wanted(self._fixtures[name].function)
        return found

    def _set_aside(self, marks: list[Any]) -> str:
        for mark in marks:
            if mark.name == "skip":
                return "it is marked skip"
            conditions = mark.args or [mark.kwargs.get("condition", True)]
            if mark.name in ("skipif", "xfail") and any(
                eval(each, dict(self._names)) if isinstance(each, str) else each
                for each in conditions
            ):
                return f"it is marked {mark.name}"
        return ""

    def call(self, test: Test, subject: object, stack: ExitStack) -> Any:
        """Call a test. Its fixtures last until the stack is closed."""
        given = {self._argument: subject, **test.arguments}

        def call(function: Callable[..., Any], name: str = "") -> Any:
            request = SimpleNamespace(addfinalizer=stack.callback, getfixturevalue=get)
            if name in test.params:
                request.param = test.params[name]
            wanted = _wanted(function)
            values = {key: request if key == "request" else get(key) for key in wanted}
            optional = given.keys() & inspect.signature(function).parameters
            return function(**{key: given[key] for key in optional} | values)

        def get(name: str) -> object:
            if name not in given:
                given[name] = make(name)
            return given[name]

        def make(name: str) -> object:
            if (fixture := self._fixtures.get(name)) and not _is_async(fixture.function):
                value = call(fixture.function, name)
                yields = inspect.isgeneratorfunction(fixture.function)
                return stack.enter_context(_finishing(value)) if yields else value
            if name == "tmp_path":
                return Path(tempfile.mkdtemp())
            if name == "monkeypatch":
                return stack.enter_context(pytest.MonkeyPatch.context())
            raise CheckFailed(
                f"It asks for `{name}`. A test can ask for `{self._argument}`, `tmp_path`, "
                "`monkeypatch`, and fixtures in your file that are not async."
            )

        for name in test.uses:
            get(name)
        return call(test.function)


def _wanted(function: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [each.name for each in parameters if each.default is each.empty]


def _is_async(function: object) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)


@contextmanager
def _finishing(fixture: Iterator[object]) -> Iterator[object]:
    try:
        yield next(fixture)
    finally:
        next(fixture, None)


def _rows(
    argnames: Any, argvalues: Any, indirect: object = False, **_: object
) -> Iterator[tuple[dict[str, object], Any]]:
    """Each row's values by name, and the marks that it has of its own."""
    if indirect:
        raise ValueError("`indirect` does not work here. Give the fixture `params` instead.")
    names = argnames.replace(",", " ").split() if isinstance(argnames, str) else argnames
    for row in argvalues:
        marks: Any = ()
        if isinstance(row, type(pytest.param())):
            marks, row = row.marks, row.values
        elif isinstance(argnames, str) and len(names) == 1:
            row = (row,)
        yield dict(zip(names, row, strict=True)), marks
