"""The one loop that takes any kind of agent through a scenario's steps."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Protocol

from nanocore.audit.staging import scenario
from nanocore.audit.staging.points import KILL
from nanocore.audit.staging.scenario import ScenarioError, Send, Step
from nanocore.audit.staging.stage import Stage
from nanocore.record import Crashed, Disk, Note


class Driver(Protocol):
    """Runs one kind of agent, and gives it the model and the tools of a stage."""

    stage: Stage

    def start(self) -> None:
        """Bring up a new agent, with the files of any that came before."""

    def send(self, step: Send) -> None:
        """Hand over a message. The driver records it, and the reply when that comes."""

    def settle(self, *, time_passes: bool = True) -> None:
        """Let the agent run until it is idle or held. No other method waits for it."""

    def crash(self) -> Disk:
        """Kill the agent with no clean-up, and give the files that it left."""

    def stop(self) -> None:
        """The scenario is over, so leave nothing running."""


class StepLoop:
    """`takes_over` sees each step first, and returns True to do it itself or to skip it."""

    def __init__(
        self, steps: Sequence[Step], driver: Driver, takes_over: Callable[[Step], bool]
    ) -> None:
        self._steps, self._driver, self._takes_over = steps, driver, takes_over
        self._points, self._add = driver.stage.points, driver.stage.recorder.add
        self._ended_by_a_kill: set[str] = set()
        self.begun = 0

    def advance(self, until: str | None = None) -> bool:
        """Return True at a pause at the point `until`, and False after the last step."""
        self._points.resume()
        time_passes = True
        while True:
            self._points.pause_at = until
            self._driver.settle(time_passes=time_passes)
            if self._points.paused:
                return True
            if KILL in self._points.waiting:
                self._ended_by_a_kill |= self._points.held.keys()
                self._perform(scenario.Crash())
            elif self.begun < len(self._steps):
                step, self.begun = self._steps[self.begun], self.begun + 1
                if not self._takes_over(step):
                    self._perform(step)
                time_passes = not isinstance(step, Send) or step.wait
            elif time_passes:
                return False
            else:
                time_passes = True

    def _perform(self, step: Step) -> None:
        points, place = self._points, f"steps[{self.begun - 1}]"
        match step:
            case Send():
                self._driver.stage.hear(step.text)
                return self._driver.send(step)
            case scenario.Crash():
                self._add(Crashed(self._driver.crash()))
                points.forget()
                return self._driver.start()
            case scenario.Hold(point):
                points.held.setdefault(point, asyncio.Event())
            case scenario.Release(point) if point in points.held:
                points.held.pop(point).set()
            case scenario.Release(point) if point in self._ended_by_a_kill:
                return None
            case scenario.Release(point):
                raise ScenarioError(f"{place}: {point} is not being held")
            case scenario.Fail(point):
                points.failing.add(point)
            case scenario.Slow(point, seconds):
                points.slow[point] = seconds
            case _:
                raise ScenarioError(f"{place}: {type(step).__name__} needs nanocore's own runtime")
        self._add(Note(scenario.describe(step)))
        return None
