"""What a property is: a function that reads the record of any run, and finds what is wrong."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from nanocore.audit.properties.run import Run
from nanocore.record import Moment, Recorded, Request

IN_WORDS = {
    "Request": "request",
    "Received": "message as the user sent it",
    "Sent": "reply as the user saw it",
    "ToolStart": "run of a tool",
    "Files": "copy of the agent's files",
}


@dataclass(frozen=True)
class Violation:
    """What a property's function yields."""

    moment: Moment
    reason: str
    fix: str  # What to change, in one line.
    kind: str = ""  # Tells apart the ways in which one property can be broken.


@dataclass(frozen=True)
class Finding:
    property: str
    moment: int  # Counted from 1, as a timeline counts.
    reason: str
    fix: str
    kind: str = ""
    harm: str = ""


@dataclass(frozen=True)
class Verdict:
    verdict: Literal["holds", "broken", "not_applicable"]
    reason: str = ""
    moment: int | None = None  # The first wrong one.


class CannotJudge(Exception):
    """The record lacks the evidence, or the run never came to the situation."""


Check = Callable[[Run], Iterable[Violation]]


@dataclass(frozen=True)
class Property:
    id: str
    holds_if: str
    harm: str  # What a user suffers when it is broken.
    needs: Sequence[type[Moment]]
    check: Check

    def findings(self, run: Recorded) -> list[Finding]:
        """Every place where it is broken, in order."""
        return self.assess(Run.of_record(run))[0]

    def judge(self, run: Recorded, unread: str = "") -> Verdict:
        """`unread` says what is missing from the record, if anything is."""
        findings, why_not = self.assess(Run.of_record(run))
        if findings:
            return Verdict("broken", findings[0].reason, findings[0].moment)
        return (
            Verdict("not_applicable", why_not or unread) if why_not or unread else Verdict("holds")
        )

    def assess(self, run: Run) -> tuple[list[Finding], str]:
        """The findings, and why there may be others that cannot be seen."""
        if missing := [kind.__name__ for kind in self.needs if not run.of(kind)]:
            shown = (IN_WORDS.get(name, f"{name} moment") for name in missing)
            return [], f"the record has no {' and no '.join(shown)}"
        findings, why_not = [], ""
        try:
            for found in self.check(run):
                at = run.number_of(found.moment)
                findings.append(
                    Finding(self.id, at, found.reason, found.fix, found.kind, self.harm)
                )
        except CannotJudge as reason:
            why_not = str(reason)
        return sorted(findings, key=lambda finding: finding.moment), why_not


def always(
    holds_if: str, *, harm: str = "", needs: Sequence[type[Moment]] = (Request,)
) -> Callable[[Check], Property]:
    """Make a property of a function that yields a `Violation` wherever a run breaks it."""
    return lambda check: Property(check.__name__, holds_if, harm, needs, check)
