"""Has pytest find the tests in a learner's file, and calls one with a subject of our choosing."""

import functools
import inspect
from collections.abc import Generator
from contextlib import ExitStack
from types import ModuleType
from typing import Any

import pytest

from nanocore.workbook.course.kit.answer_file import CheckFailed
from nanocore.workbook.course.kit.pytest_session import arguments_for, new_session, tests_in


class _Marks:
    @pytest.hookimpl(wrapper=True)
    def pytest_pycollect_makeitem(self, name: str, obj: Any) -> Generator[None, object, object]:
        try:
            return (yield)
        except (Exception, pytest.fail.Exception) as error:
            message = f"The marks of {name} cannot be used. {str(error).rpartition('::')[2]}"
            raise CheckFailed(message, obj.__code__.co_firstlineno) from None


@functools.cache
def session() -> pytest.Session:
    """The checks' own is in the middle of a test, and has fixtures that are not for learners."""
    return new_session(_Marks())


class TestFile:
    """`argument` is supplied by the check, in place of any fixture of that name."""

    def __init__(self, names: dict[str, Any], argument: str) -> None:
        self._argument = argument
        self._subject: object = None
        fixture = pytest.fixture(lambda: self._subject, name=argument, scope="session")
        # Of two fixtures with one name, pytest takes the later in the alphabet.
        vars(module := ModuleType("tests")).update(names, **{"~subject": fixture})
        self.left_out = {  # What pytest would run and this does not, and why.
            name: "tests have to be top-level functions"
            for name, value in names.items()
            if name.startswith("Test") and any(key.startswith("test_") for key in dir(value))
        }
        self.tests: list[pytest.Function] = []
        for test in tests_in(module, session()):
            if mark := _set_aside_by(test):
                self.left_out[label(test)] = f"it is marked {mark}"
            elif inspect.isfunction(test.obj):
                self.tests.append(test)

    def call(self, test: pytest.Function, subject: object, stack: ExitStack) -> Any:
        """Call a test. Its fixtures last until the stack is closed."""
        self._subject = subject
        try:
            arguments = arguments_for(test, stack)
        except pytest.FixtureLookupError as error:
            raise CheckFailed(
                f"It asks for `{error.argname}`. A test can ask for `{self._argument}`, "
                "`tmp_path`, `monkeypatch`, and fixtures in your file that are not async."
            ) from None
        if self._argument in inspect.signature(test.obj).parameters:  # It may have a default.
            arguments.setdefault(self._argument, subject)
        return test.obj(**arguments)


def label(test: pytest.Function) -> str:
    values = test.callspec.params if hasattr(test, "callspec") else {}
    shown = ", ".join(f"{name}={value!r:.40}" for name, value in values.items())
    return f"{test.originalname}({shown})" if shown else test.originalname


def _set_aside_by(test: pytest.Function) -> str:
    """The name of a mark that keeps a test from counting, if it has one."""
    for mark in test.iter_markers():
        conditions = mark.args or [mark.kwargs.get("condition", True)]
        holds = (eval(c, test.obj.__globals__) if isinstance(c, str) else c for c in conditions)
        if mark.name == "skip" or (mark.name in ("skipif", "xfail") and any(holds)):
            return mark.name
    return ""
