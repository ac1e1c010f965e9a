"""A case provokes an agent. It knows nothing of how the run will be judged."""

from dataclasses import dataclass
from typing import Protocol, Self

from nanocore.audit.properties.notes import STOPPED
from nanocore.audit.properties.text import shows
from nanocore.audit.rules.builder import CaseBuilder
from nanocore.audit.rules.model import Model
from nanocore.audit.staging.scenario import Scenario, Send, Step
from nanocore.audit.staging.steps import Driver, StepLoop
from nanocore.record import Note, Record, Response, Sent


@dataclass(frozen=True)
class Case:
    """It is good for one run, as its model remembers what it was asked."""

    scenario: Scenario
    key: str  # The API key to give the agent.
    model: Model
    second_chances: frozenset[str]

    @classmethod
    def of(cls, built: CaseBuilder, name: str, description: str = "") -> Self:
        model = built.model
        scenario = Scenario(
            steps=built.steps,
            model=model,
            tools=model.tools,
            streaming=True,
            name=name,
            description=description,
        )
        return cls(scenario, built.key, model, frozenset(built.second_chances))

    def empty_record(self, real_time: bool = False) -> Record:
        """It has the made-up key, so that a leak can be found in it later too."""
        about = self.scenario.name, self.scenario.description, {"key": self.key}
        return Record((), "real" if real_time else "simulated", *about)

    def play(self, driver: Driver) -> None:
        moments = driver.stage.recorder.moments

        def is_needless(step: Step) -> bool:
            if any(isinstance(m, Note) and m.text.startswith(STOPPED) for m in moments[-3:]):
                return True  # The driver has given up on the agent.
            if not (isinstance(step, Send) and step.text in self.second_chances):
                return False
            sent = next((m for m in reversed(moments) if isinstance(m, Sent)), Sent("", True))
            answers = (m for m in moments[-40:] if isinstance(m, Response) and m.turn == sent.turn)
            return not sent.failed and any(shows(sent.text, m.reply.content) for m in answers)

        StepLoop(self.scenario.steps, driver, is_needless).advance()


class Target(Protocol):
    """An agent under test."""

    def run(self, case: Case) -> Record:
        """Take a new agent, with an empty workspace, through the case."""
