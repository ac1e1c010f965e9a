"""Takes a scenario through its steps, to the end or to a pause."""

import asyncio
import json
import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Self, Unpack

from nanocore.agent.loop import AgentLoop
from nanocore.agent.turn import TurnContext
from nanocore.log import discard
from nanocore.messages import Message
from nanocore.security.paths import confine
from nanocore.workbook.lab import scenario as steps
from nanocore.workbook.lab.evidence import Disk, Evidence
from nanocore.workbook.lab.life import Life, Parts
from nanocore.workbook.lab.recorder import Recorder
from nanocore.workbook.lab.scenario import Scenario, ScenarioError, Step, check_point
from nanocore.workbook.lab.simulation import SimulatedClock, outside_any_loop


def run(scenario: Scenario, **parts: Unpack[Parts]) -> Evidence:
    """Run a scenario to its end. The same scenario always gives the same evidence."""
    return Experiment(scenario, **parts).finish()


def start(scenario: Scenario, until: str, **parts: Unpack[Parts]) -> "Experiment":
    """Run a scenario until something reaches a point, and leave it paused there."""
    return Experiment(scenario, **parts).resume(until)


class Experiment:
    """A scenario in progress. While it is paused, nothing in the runtime moves."""

    def __init__(self, scenario: Scenario, **parts: Unpack[Parts]) -> None:
        if unknown := parts.keys() - Parts.__optional_keys__:
            raise TypeError(f"the lab has no part called {min(unknown)}")
        self._scenario, self._parts = scenario, parts
        self._clock = SimulatedClock()
        self._recorder = Recorder(self._clock, parts.get("logger", discard))
        self._next_step = 0
        self._crashes: list[Disk] = []
        self._result: Evidence | None = None
        self.workspace = parts.get("workspace") or Path(tempfile.mkdtemp(prefix="nanocore-"))
        temporary = [] if "workspace" in parts else [self.workspace]
        self._lives: list[Life] = []
        self._tidy_up = weakref.finalize(self, _tidy_up, self._lives, temporary)
        self._begin_life()
        self._check_points()
        self._lay_out_files()

    def __repr__(self) -> str:
        return f"<Experiment: {self._next_step} of {len(self._scenario.steps)} steps begun>"

    @property
    def agent(self) -> AgentLoop:
        return self._life.agent

    @property
    def ctx(self) -> TurnContext:
        """The context of the turn that is paused."""
        return self._life.points.paused_turn or self._recorder.turns[-1].ctx

    @property
    def evidence(self) -> Evidence:
        """The evidence so far. Its `turns` are live, and will move on with the experiment."""
        recorder = self._recorder
        return self._result or Evidence(
            list(recorder.turns),
            recorder.outside,
            list(recorder.timeline),
            list(recorder.log),
            self._read_disk(),
            list(self._crashes),
            self._loose_ends(),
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
                self._recorder.seal()
                outside_any_loop(self._life.loop.wind_down)
            finally:
                self._tidy_up()
        return self._result

    @property
    def _life(self) -> Life:
        return self._lives[-1]

    def _begin_life(self) -> None:
        life = Life(self._scenario, self._parts, self.workspace, self._recorder, self._clock)
        self._lives.append(life)

    def _advance(self, until: str | None) -> bool:
        """Return True at a pause, and False after the last step."""
        self._life.points.resume()
        time_passes = True
        while True:
            self._life.points.pause_at = until
            self._life.settle(time_passes=time_passes)
            if self._life.points.paused:
                return True
            if self._next_step == len(self._scenario.steps):
                if time_passes:
                    return False
                time_passes = True
                continue
            step = self._scenario.steps[self._next_step]
            self._next_step += 1
            self._perform(step)
            time_passes = not isinstance(step, steps.Send) or step.wait

    def _perform(self, step: Step) -> None:
        life, points = self._life, self._life.points
        crash = isinstance(step, steps.Crash)
        label = f"step {self._next_step}"
        self._recorder.mark("messages", _describe(step), "crash" if crash else None, label)
        match step:
            case steps.Send():
                life.send(step)
            case steps.Hold(point):
                points.held.setdefault(point, asyncio.Event())
            case steps.Release(point) if point in points.held:
                points.held.pop(point).set()
            case steps.Release(point):
                raise ScenarioError(f"steps[{self._next_step - 1}]: {point} is not being held")
            case steps.Fail(point):
                points.failing.add(point)
            case steps.Slow(point, seconds):
                points.slow[point] = seconds
            case steps.SwitchModel(model):
                life.do(lambda agent: agent.switch_model(model))
            case steps.Do(action):
                life.do(action)
            case steps.Crash():
                life.loop.abandon()
                self._recorder.crash()
                self._crashes.append(self._read_disk())
                self._begin_life()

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

    def _read_disk(self) -> Disk:
        def name(path: Path) -> str:
            return path.relative_to(self.workspace).as_posix()

        paths = sorted(path for path in self.workspace.rglob("*") if path.is_file())
        keys = [*self._scenario.sessions, *(t.ctx.session_key for t in self._recorder.turns)]
        return Disk(
            {name(path): path.read_bytes() for path in paths},
            {key: name(self.agent.sessions.path(key)) for key in keys},
        )

    def _loose_ends(self) -> list[str]:
        ends = [
            f"the failure at {at} was never reached" for at in sorted(self._life.points.failing)
        ]
        running = (turn for turn in self._recorder.turns if turn.outcome == "running")
        ends += [f"turn {turn.number} is still waiting" for turn in running]
        script, asked = self._scenario.model, self._recorder.requests
        if not callable(script) and "provider" not in self._parts and len(script) != asked:
            ends.append(f"model: the script has {len(script)} replies for {asked} requests")
        return ends


def _tidy_up(lives: list[Life], folders: list[Path]) -> None:
    for life in lives:
        if not life.loop.is_closed() and not life.loop.is_running():
            life.loop.abandon()
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)


def _describe(step: Step) -> str:
    match step:
        case steps.Send(text):
            return f"→ {text}"
        case steps.Crash():
            return "CRASH"
        case steps.SwitchModel(model):
            return f"(switch to {model})"
        case steps.Do():
            return ""
    return f"({type(step).__name__.lower()} {step.point})"
