"""Takes a scenario through its steps on nanocore's runtime, to the end or to a pause."""

import builtins
import json
import re
import shutil
import sys
import tempfile
import weakref
from collections.abc import Collection
from pathlib import Path
from typing import Self, Unpack

from nanocore.agent.loop import AgentLoop
from nanocore.agent.turn import TurnContext, TurnState
from nanocore.agent.turn_scope import current_turn
from nanocore.audit.staging import scenario as steps
from nanocore.audit.staging.scenario import Scenario, ScenarioError, Step
from nanocore.audit.staging.steps import StepLoop
from nanocore.messages import Message
from nanocore.record import Files
from nanocore.security.paths import confine
from nanocore.workbook.lab.calls import recording_calls
from nanocore.workbook.lab.evidence import Evidence, describe_error
from nanocore.workbook.lab.inside.runtime import Parts, RuntimeDriver

STATES = [state.name for state in TurnState if state is not TurnState.DONE]


def run(scenario: Scenario, *, strict: bool = False, **parts: Unpack[Parts]) -> Evidence:
    """Run a scenario to its end. The same scenario always gives the same evidence.

    With `strict`, a loose end or an error that the runtime got over raises ScenarioError.
    """
    evidence = Experiment(scenario, **parts).finish()
    if strict and (problems := [*map(describe_error, evidence.errors), *evidence.loose_ends]):
        raise ScenarioError("\n".join(problems)) from next(iter(evidence.errors), None)
    return evidence


def start(scenario: Scenario, until: str, **parts: Unpack[Parts]) -> "Experiment":
    """Run a scenario until something reaches a point, and leave it paused there."""
    return Experiment(scenario, **parts).resume(until)


class Experiment:
    """A scenario in progress. While it is paused, nothing in the runtime moves."""

    def __init__(self, scenario: Scenario, **parts: Unpack[Parts]) -> None:
        if unknown := parts.keys() - Parts.__optional_keys__:
            raise TypeError(f"the lab has no part called {min(unknown)}")
        self.workspace = parts.get("workspace") or Path(tempfile.mkdtemp(prefix="nanocore-"))
        self._scenario, self._is_scripted = scenario, "provider" not in parts
        self._driver = driver = RuntimeDriver(scenario, parts, self.workspace)
        self._recorder, self._points = driver.recorder, driver.stage.points
        self._steps = StepLoop(scenario.steps, driver, driver.takes_over)
        self._result: Evidence | None = None
        temporary = None if "workspace" in parts else self.workspace
        self._tidy_up = weakref.finalize(self, _tidy_up, driver, temporary)
        with recording_calls():  # The recorder keeps `process_direct` as it finds it.
            driver.start()
        self._check_points()
        self._lay_out_files()

    def __repr__(self) -> str:
        return f"<Experiment: {self._steps.begun} of {len(self._scenario.steps)} steps begun>"

    @property
    def agent(self) -> AgentLoop:
        return self._driver.agent

    @property
    def ctx(self) -> TurnContext:
        """The context of the turn that is paused."""
        return self._points.paused_in.get(current_turn) or self._recorder.turns[-1].ctx

    @property
    def evidence(self) -> Evidence:
        """The evidence so far. Its `turns` are live, and will move on with the experiment."""
        seen = self._recorder
        return self._result or Evidence(
            seen.record_with(Files(self._driver.read_disk())),
            list(seen.turns),
            seen.outside,
            list(seen.log),
            self._loose_ends(),
            list(seen.errors),
        )

    def resume(self, until: str) -> Self:
        """Go on until something next reaches the point."""
        check_point(until, self.agent.tools.names, "until")
        if self._result or not self._advance(until):
            raise ScenarioError(f"until: the scenario ended without reaching {until}")
        return self

    def finish(self) -> Evidence:
        """Go on to the end, and return the evidence."""
        if self._result is None:
            try:
                self._advance(None)
                self._result = self.evidence
                self._driver.stop()
            finally:
                self._tidy_up()
        return self._result

    def _advance(self, until: str | None) -> bool:
        with recording_calls():
            known, is_paused = len(self._recorder.errors), self._steps.advance(until)
        if hasattr(builtins, "get_ipython"):  # In a notebook, a typo would leave a blank cell.
            for line in dict.fromkeys(map(describe_error, self._recorder.errors[known:])):
                print(line, file=sys.stderr)
        return is_paused

    def _check_points(self) -> None:
        for index, step in enumerate(self._scenario.steps):
            if not isinstance(step, Step):
                raise ScenarioError(f"steps[{index}]: {step!r} is not a step, such as Send(...)")
            if isinstance(step, steps.Hold | steps.Release | steps.Fail | steps.Slow):
                check_point(step.point, self.agent.tools.names, f"steps[{index}]")

    def _lay_out_files(self) -> None:
        for name, text in self._scenario.files.items():
            try:
                path = confine(self.workspace, name)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text, encoding="utf-8", errors="replace", newline="")
            except (OSError, ValueError) as error:
                raise ScenarioError(f"files.{name}: {error}") from None
        sessions = self.agent.sessions
        for key, lines in self._scenario.sessions.items():
            for line in lines:
                if isinstance(line, Message):
                    sessions.save(sessions.get_or_create(key), [line])
                    continue
                text = line if isinstance(line, str) else json.dumps(line) + "\n"
                with sessions.path(key).open("ab") as file:
                    file.write(text.encode("utf-8", "surrogatepass"))

    def _loose_ends(self) -> list[str]:
        ends = [f"the failure at {at} was never reached" for at in sorted(self._points.failing)]
        running = (turn for turn in self._recorder.turns if turn.outcome == "running")
        ends += [f"turn {turn.number} is still waiting" for turn in running]
        script, asked = self._scenario.model, self._recorder.counts["request"]
        if self._is_scripted and not callable(script) and len(script) != asked:
            ends.append(f"model: the script has {len(script)} replies for {asked} requests")
        return ends


def check_point(point: str, tool_names: Collection[str], place: str) -> None:
    match point.partition(":"):
        case ("state", _, name) if name in STATES:
            return
        case ("tool", _, name) if name in tool_names:
            return
        case ("topic", _, name) if name:  # The model function names these. See WatchedModel.
            return
        case ("model" | "tool", _, number) if re.fullmatch("[1-9][0-9]*", number):
            return
    known = [*(f"state:{name}" for name in STATES), *(f"tool:{name}" for name in tool_names)]
    raise ScenarioError(f"{place}: {point!r} is no point. Use {', '.join(known)} or model:N.")


def _tidy_up(driver: RuntimeDriver, temporary: Path | None) -> None:
    if not driver.loop.is_closed() and not driver.loop.is_running():
        driver.loop.abandon()
    if temporary:
        shutil.rmtree(temporary, ignore_errors=True)
