"""What a rule is, and what it says of a run."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Literal

from nanocore.audit.rules.model import Model
from nanocore.audit.rules.seen import Broken, NotApplicable, Seen
from nanocore.audit.rules.story import Story
from nanocore.audit.staging.scenario import Scenario
from nanocore.record import Recorded

Judge = Callable[[Seen], None]  # Raises Broken or NotApplicable, unless the rule holds.


@dataclass(frozen=True)
class Verdict:
    verdict: Literal["holds", "broken", "not_applicable"]
    reason: str = ""
    moment: int | None = None  # The first wrong one, counted from 1 as a timeline counts.


@dataclass(frozen=True)
class Case:
    """A rule in one wording. It is good for one run, as its model remembers what it was asked."""

    scenario: Scenario
    key: str  # The API key to give the agent.
    model: Model
    spare_steps: int  # So many of the last steps are second chances, needless once the rule holds.
    _judge: Judge

    def judge(self, run: Recorded) -> Verdict:
        try:
            self._judge(Seen(run.record, self.model))
        except Broken as fault:
            return Verdict("broken", fault.reason, run.record.number_of(fault.moment))
        except NotApplicable as reason:
            return Verdict("not_applicable", str(reason))
        return Verdict("holds")


@dataclass(frozen=True)
class Rule:
    id: str
    situation: str
    holds_if: str
    harm: str  # What a user suffers when it is broken.
    lesson: str
    needs_history: bool  # It says nothing of an agent that breaks `history` by keeping none.
    write: Callable[[Story], Judge]

    def case(self, seed: int | str | Random = 0) -> Case:
        story = Story(seed if isinstance(seed, Random) else Random(f"{self.id} {seed}"))
        judge = self.write(story)
        scenario = Scenario(
            steps=story.steps,
            model=story.model,
            tools=story.model.tools,
            streaming=True,
            name=self.id,
            description=f"{self.situation}. {self.holds_if}.",
        )
        return Case(scenario, story.key, story.model, story.spare_steps, judge)


def rule(
    situation: str, holds_if: str, *, harm: str, lesson: str, needs_history: bool = False
) -> Callable[[Callable[[Story], Judge]], Rule]:
    """Make a rule of a function that writes a story and returns its judge."""
    return lambda write: Rule(
        write.__name__, situation, holds_if, harm, lesson, needs_history, write
    )
