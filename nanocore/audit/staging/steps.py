"""A driver runs one kind of agent. With a stage, that is all that a scenario's steps need."""

import asyncio
from typing import Protocol

from nanocore.audit.staging import scenario as steps
from nanocore.audit.staging.scenario import ScenarioError, Send, Step
from nanocore.audit.staging.stage import Stage
from nanocore.record import Crashed, Disk, Note


class Driver(Protocol):
    """No method waits for the agent. Between steps, the caller lets it run until it is idle."""

    def start(self) -> None:
        """Bring up a new agent, with the files of any that came before."""

    def send(self, step: Send) -> None:
        """Hand over a message. The driver records it, and the reply when that comes."""

    def crash(self) -> Disk:
        """Kill the agent with no clean-up, and give the files that it left."""

    def stop(self) -> None:
        """The scenario is over, so leave nothing running."""


def perform(step: Step, driver: Driver, stage: Stage, place: str = "steps") -> None:
    """Take one step. `place` says where it stands in the scenario, should it be a mistake."""
    points = stage.points
    match step:
        case steps.Send():
            return driver.send(step)
        case steps.Crash():
            stage.recorder.add(Crashed(driver.crash()))
            points.forget()
            return driver.start()
        case steps.Hold(point):
            points.held.setdefault(point, asyncio.Event())
        case steps.Release(point) if point in points.held:
            points.held.pop(point).set()
        case steps.Release(point):
            raise ScenarioError(f"{place}: {point} is not being held")
        case steps.Fail(point):
            points.failing.add(point)
        case steps.Slow(point, seconds):
            points.slow[point] = seconds
        case _:
            raise ScenarioError(f"{place}: {type(step).__name__} needs nanocore's own runtime")
    stage.recorder.add(Note(steps.describe(step)))
    return None
