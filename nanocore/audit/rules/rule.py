"""A rule is a case, and the properties that it is about."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from random import Random

from nanocore.audit.properties import PROPERTIES
from nanocore.audit.properties.property import CannotJudge, Finding, Property, Verdict
from nanocore.audit.properties.run import Run
from nanocore.audit.rules.builder import CaseBuilder
from nanocore.audit.rules.case import Case
from nanocore.audit.rules.trial import Trial, Unmet
from nanocore.record import Recorded

# Raises CannotJudge if the run never came to the rule's situation, and Unmet if that is a fault.
Expectation = Callable[[Trial], object]
Write = Callable[[CaseBuilder], Expectation | None]


@dataclass(frozen=True)
class Rule:
    id: str
    situation: str
    holds_if: str
    harm: str  # What a user suffers when it is broken.
    lesson: str
    needs_history: bool  # It says nothing of an agent that breaks `history` by keeping none.
    write: Write
    about: Sequence[Property | str]  # A name may have a kind after it: "polite_retries.too_soon".

    def case(self, seed: int | str | Random = 0, key: str = "") -> "RuleCase":
        builder = CaseBuilder(seed if isinstance(seed, Random) else Random(f"{self.id} {seed}"))
        builder.key = key or builder.key
        expectation = self.write(builder)
        case = Case.of(builder, self.id, f"{self.situation}. {self.holds_if}.")
        return RuleCase(**vars(case), rule=self, expectation=expectation)


@dataclass(frozen=True)
class RuleCase(Case):
    rule: Rule
    expectation: Expectation | None

    def judge(self, run: Recorded) -> Verdict:
        return self.assess(run)[0]

    def assess(self, recorded: Recorded) -> tuple[Verdict, Finding | None]:
        """The verdict and, if the rule is broken, the first finding."""
        run = Run.of_record(recorded)
        if "key" not in run.record.settings:
            run = Run(replace(run.record, settings={"key": self.key}))
        findings, unknown = list[Finding](), ""
        for index, about in enumerate(self.rule.about):
            name, _, kind = about.partition(".") if isinstance(about, str) else ("", "", "")
            found, why_not = (about if isinstance(about, Property) else PROPERTIES[name]).assess(
                run
            )
            findings += [finding for finding in found if kind in ("", finding.kind)]
            unknown = unknown if index else why_not  # The first is what the rule is mainly about.
        try:
            if not findings:
                (self.expectation or Trial.first_call)(Trial(run, self.model))
        except CannotJudge as reason:
            unknown = str(reason)
        except Unmet as unmet:
            at = run.number_of(unmet.moment)
            findings = [Finding(self.rule.id, at, unmet.reason, unmet.fix, harm=self.rule.harm)]
        if first := min(findings, key=lambda finding: finding.moment, default=None):
            return Verdict("broken", first.reason, first.moment), first
        return Verdict("not_applicable", unknown) if unknown else Verdict("holds"), None


def rule(
    situation: str,
    holds_if: str,
    *,
    about: Sequence[Property | str] = (),
    harm: str = "",
    lesson: str = "",
    needs_history: bool = False,
) -> Callable[[Write], Rule]:
    """Make a rule of a function that writes its case. It may return an `Expectation`."""
    return lambda write: Rule(
        write.__name__, situation, holds_if, harm, lesson, needs_history, write, about
    )
