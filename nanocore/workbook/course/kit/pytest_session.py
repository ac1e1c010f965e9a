"""The part that pytest has in checks and in a learner's tests: it finds them, and their fixtures.

The verdict is not pytest's to give: a test passes when its function, called from here, returns.
"""

import inspect
import itertools
import tempfile
from collections.abc import Generator
from contextlib import ExitStack
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest
from _pytest.config import _prepareconfig

_SETTINGS = Path(__file__).with_name("pytest.ini")
# Each plugin costs time at every start. What is left is collection, fixtures and monkeypatch.
_UNUSED_PLUGINS = """assertion cacheprovider capture debugging doctest faulthandler freeze_support
    junitxml legacypath logging pastebin reports setuponly setupplan skipping stepwise subtests
    terminal terminalprogress threadexception tmpdir unittest unraisableexception warnings"""
_numbers = itertools.count()


class _Plugin:
    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[object], request: Any
    ) -> Generator[None, object, object]:
        try:
            return (yield)
        except BaseException as error:
            # pytest notes only an Exception. Without the note, the fixture could not be used again.
            fixturedef.cached_result = (None, fixturedef.cache_key(request), (error, None))
            raise

    @pytest.fixture(scope="session")  # Any fixture may use it, and still none outlasts its test.
    @staticmethod
    def tmp_path() -> Path:
        return Path(tempfile.mkdtemp())


def new_session(*plugins: object) -> pytest.Session:
    """It has yet to be configured, which is the one step that changes pytest's global state."""
    options = [f"--config-file={_SETTINGS}", "--noconftest", "--disable-plugin-autoload"]
    options += [f"-pno:{name}" for name in _UNUSED_PLUGINS.split()]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTEST_ADDOPTS", "")
        patch.setenv("PYTEST_PLUGINS", "")
        config = _prepareconfig(options, [_Plugin(), *plugins])
    session = pytest.Session.from_config(config)
    config.hook.pytest_sessionstart(session=session)
    return session


def tests_in(module: ModuleType, session: pytest.Session) -> list[pytest.Function]:
    """One for each case of each top-level test function."""

    class Loaded(pytest.Module):
        def _getobj(self) -> ModuleType:
            return module

    # A module's fixtures are found by its path, which must differ from any other's.
    node = Loaded.from_parent(session, path=_SETTINGS.with_name(f"{next(_numbers)}.py"))
    return [item for item in node.collect() if isinstance(item, pytest.Function)]


def arguments_for(test: pytest.Function, stack: ExitStack) -> dict[str, object]:
    """Set a test's fixtures up afresh. They last until the stack is closed."""
    test._initrequest()
    stack.callback(test.ihook.pytest_runtest_teardown, item=test, nextitem=None)
    test.ihook.pytest_runtest_setup(item=test)
    wanted = inspect.signature(test.obj).parameters
    return {name: value for name, value in test.funcargs.items() if name in wanted}
