"""The part that pytest has in a check: it collects the cases, and provides their fixtures."""

import functools
import importlib.util
import sys
from pathlib import Path
from types import ModuleType

import pytest
from _pytest.config import _prepareconfig

_NO_SETTINGS = Path(__file__).with_name("pytest.ini")
# Each plugin costs time at every start. What is left is collection, fixtures and monkeypatch.
_UNUSED_PLUGINS = """assertion cacheprovider capture debugging doctest faulthandler freeze_support
    junitxml legacypath logging pastebin reports setuponly setupplan skipping stepwise subtests
    terminal terminalprogress threadexception tmpdir unittest unraisableexception warnings"""


def new_session() -> pytest.Session:
    """It has yet to be configured, which is the one step that changes pytest's global state."""
    options = [f"--config-file={_NO_SETTINGS}", "--noconftest", "--disable-plugin-autoload"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTEST_ADDOPTS", "")
        patch.setenv("PYTEST_PLUGINS", "")
        config = _prepareconfig(options + [f"-pno:{name}" for name in _UNUSED_PLUGINS.split()])
    session = pytest.Session.from_config(config)
    config.hook.pytest_sessionstart(session=session)
    return session


# Starting one takes longer than most checks. So a process starts one, and each fork uses its copy.
session_for_forks = functools.cache(new_session)


class _Checks(pytest.Module):
    def _getobj(self) -> ModuleType:
        """Import it under its plain name, wherever it lies."""
        spec = importlib.util.spec_from_file_location(self.path.stem, self.path)
        assert spec and spec.loader
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module


def cases_in(file: Path, session: pytest.Session) -> list[pytest.Function]:
    """A file's fixtures are found by its node's id, which must differ from any other's."""
    module = _Checks.from_parent(session, path=file, nodeid=f"{hash(file)}.py")
    return [item for item in module.collect() if isinstance(item, pytest.Function)]
