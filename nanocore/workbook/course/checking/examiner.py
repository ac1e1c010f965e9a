"""Runs a job's checks in this process, and reports each as it goes."""

import ast
import contextlib
import gc
import importlib.util
import random
import sys
import traceback
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

import pytest

from nanocore.workbook.browser import Unavailable
from nanocore.workbook.course.checking.job import Job
from nanocore.workbook.course.checking.results import Ending, Failure
from nanocore.workbook.course.checking.seal import seal
from nanocore.workbook.course.checking.strays import import_from, strays
from nanocore.workbook.course.exercise import Check
from nanocore.workbook.course.kit import Seeded
from nanocore.workbook.course.kit.answer_file import AnswerFile, CheckFailed, Unwritten
from nanocore.workbook.course.kit.attempt import Attempt, current, explain, is_harness_fault
from nanocore.workbook.course.kit.pytest_session import arguments_for, tests_in
from nanocore.workbook.course.watchdog import Watchdog

MAX_TEXT = 4000


class Stop(Exception):
    """No further check can run."""


class _Closed(ModuleType):
    """Takes the place of the loaded checks, which often hold a right version of the part."""

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        raise CheckFailed(f"Your code asked checks.py for `{name}`. The answer is yours to write.")


def _fault(error: BaseException) -> str:
    """An error of the harness or a check, for whoever has to mend it."""
    if isinstance(error, pytest.FixtureLookupError):
        return f"It asks for no known fixture: {error.argname}"
    last = traceback.extract_tb(error.__traceback__)[-1:]
    place = "".join(f" ({Path(frame.filename).name}, line {frame.lineno})" for frame in last)
    return f"{type(error).__name__}: {error}{'' if isinstance(error, SyntaxError) else place}"


class Examiner:
    """A pytest plugin. The methods at the top are for a subclass that contains or debugs."""

    def __init__(self, job: Job, send: Callable[[dict[str, Any]], None]) -> None:
        self.job = job
        self.send = send
        self.answer = AnswerFile(job.exercise.file.stem, job.filename, job.source)
        self.watchdog = Watchdog()
        self._module: ModuleType | None = None
        self._scaffold = ast.Module([], [])
        with contextlib.suppress(OSError, SyntaxError, ValueError):
            self._scaffold = ast.parse(job.exercise.scaffold())

    def before_answer(self) -> None:
        """The checks are imported, and none of the learner's code has run."""

    def before_case(self) -> None:
        """A case is about to load the answer."""

    def on_error(self, error: BaseException) -> None:
        """A case has raised."""

    def printed(self) -> str:
        return ""

    def examine(self, session: pytest.Session) -> None:
        exercise, config = self.job.exercise, session.config
        import_from(exercise.folder, but=strays(exercise, *self.job.extra_checks))
        sys.dont_write_bytecode = True
        config.pluginmanager.register(self)
        config.hook.pytest_configure.call_historic(kwargs={"config": config})
        try:
            files = dict.fromkeys(check.file for check in self.job.checks)
            self._check_all([item for file in files for item in self._collect(file, session)])
        except Stop:
            pass
        except Exception as error:
            self.report("broken", f"The checks could not run. {_fault(error)}")
        finally:
            config.hook.pytest_unconfigure(config=config)

    def report(
        self, ending: Ending | None, message: str, line: int = 0, *, unwritten: bool = False
    ) -> None:
        """Fail the running check. An `ending` says that it is the last."""
        attempt = Attempt.running or Attempt(self.answer, self.watchdog, "", 1, 1)
        if not line and attempt.is_located and ending not in ("tampered", "broken"):
            line = self.answer.last_used()
        failure = Failure(
            message[:MAX_TEXT],
            case=attempt.case,
            cases=attempt.cases,
            situation=str(attempt.situation)[:MAX_TEXT],
            line=line,
            code=self.answer.text_of(line),
            printed=self.printed(),
            why=str(attempt.why)[:MAX_TEXT],
            drawing=str(attempt.drawing)[: 4 * MAX_TEXT],
            unwritten=unwritten,
        )
        self.send({"failure": asdict(failure), "ending": ending})

    def stop(self, ending: Ending, message: str, line: int = 0) -> NoReturn:
        self.report(ending, message, line)
        raise Stop

    def _collect(self, file: Path, session: pytest.Session) -> list[pytest.Function]:
        """Import the file under its plain name, wherever it lies."""
        spec = importlib.util.spec_from_file_location(file.stem, file)
        assert spec and spec.loader
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
            return tests_in(module, session)
        except BaseException as error:
            self.stop("broken", f"{file.name} does not load. {_fault(error)}")

    def _check_all(self, items: list[pytest.Function]) -> None:
        plan = [
            (check, [(item, item.obj) for item in items if item.originalname == check.name])
            for check in self.job.checks
        ]
        if lab := sys.modules.get("nanocore.audit.staging.simulation"):
            lab.leftover_watchers.append(lambda tasks: current().note_leftovers(tasks))
        gc.freeze()  # All so far is here to stay, so no collection need look at it.
        gc.enable()  # `nanocore check` starts without it, and an answer may rely on it.
        self.before_answer()
        exercise, extra = self.job.exercise, self.job.extra_checks
        changed = seal({path.stem for path in (*exercise.folder.iterdir(), *extra)})
        for file in (exercise.checks_file, *extra):
            sys.modules[file.stem] = _Closed("checks")
        for check, cases in plan:
            self.send({"check": check.name})
            passed = self._check(check, cases)
            if what := changed():
                self.stop("tampered", f"Your code changed {what}, so no mark can be given.")
            if passed:
                self.send({"passed": check.name})
        self.send({"ending": "finished"})

    def _check(self, check: Check, cases: list[tuple[pytest.Function, Any]]) -> bool:
        chosen = [n for n in range(1, len(cases) + 1) if self.job.case in (None, n)]
        if not chosen:
            self.stop("broken", f"{check.name} has no such case. It has {len(cases)}.")
        for number in chosen:
            Attempt.running = Attempt(self.answer, self.watchdog, check.name, number, len(cases))
            self.send({"case": number, "cases": len(cases)})
            self.before_case()
            self._module = None
            random.seed(f"{self.job.seed} {number}")  # For the answer: a replay draws the same.
            try:
                self._module = self.answer.load()
                item, function = cases[number - 1]
                with contextlib.ExitStack() as stack:
                    function(**arguments_for(item, stack))
            except BaseException as error:
                self.on_error(error)
                self._fail(check, error)
                return False
        return True

    def _fail(self, check: Check, error: BaseException) -> None:
        message, line = explain(error, self.answer)
        if isinstance(error, MemoryError):
            self.stop("limit", message, line)
        if self._module is None:
            self.stop("unloadable", message, line)
        if isinstance(error, Unavailable) and not line:
            self.send({"unavailable": check.name})
            self.report(None, str(error))
            return
        if is_harness_fault(error, self.answer):
            self.answer.taken.clear()  # No line of the answer is to be pointed at.
            self.send({"broken": check.name})
            self.report(None, f"{check.name} is faulty. {_fault(error)}")
            return
        # A drawing shows for itself what was left waiting, and whether that is the fault.
        is_drawn = isinstance(error, CheckFailed) and current().drawing
        if not line and not is_drawn and (line := current().waiting_at):
            said = f"{message}\n" if isinstance(error, CheckFailed) else ""
            message = f"{said}Your code was still waiting when the run ended, and nothing woke it."
        unwritten = isinstance(error, Unwritten | NotImplementedError)
        self.report(
            None, message, line, unwritten=unwritten or self.answer.is_as_in(self._scaffold)
        )

    @pytest.fixture(name="answer")
    def _answer(self) -> ModuleType | None:
        return self._module

    @pytest.fixture(name="rng")
    def _rng(self) -> random.Random:
        return random.Random(f"{self.job.seed} {current().check} {current().case}")

    @pytest.fixture(name="case")
    def _situation(self, request: pytest.FixtureRequest, rng: random.Random) -> object:
        if isinstance(request.param, Seeded):
            return request.param.make(rng) if request.param.make else None
        return request.param
