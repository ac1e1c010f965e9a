"""Runs random cases, and reports each cause of failure once, in its smallest case."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

from nanocore.audit.auditing import KnownAgent, get_to_know
from nanocore.audit.exploring import workers
from nanocore.audit.exploring.conversation import EVERY_FAULT, Conversation
from nanocore.audit.exploring.generating import generate
from nanocore.audit.exploring.scripting import Script
from nanocore.audit.exploring.shrinking import shrink
from nanocore.audit.properties import PROPERTIES, judge
from nanocore.audit.properties.property import Finding, Property
from nanocore.audit.rules.case import Target
from nanocore.record import Received, Record
from nanocore.record.views.timeline import around
from nanocore.record.views.view import View, stack, table

SHRINK_SECONDS = 120.0  # For each failure.
Status = Literal["shrunk", "partly shrunk", "not shrunk", "flaky", "as saved"]


@dataclass(frozen=True, repr=False)
class Bug:
    """A case that fails, with the run that shows it."""

    case: Conversation
    record: Record
    finding: Finding
    also: tuple[Finding, ...] = ()  # What else is wrong in that run.
    status: Status = "not shrunk"

    @property
    def messages(self) -> int:
        """How many the user sends, the quiet ones too."""
        return len(self.record.of(Received))

    @property
    def title(self) -> str:
        size = "1 message" if self.messages == 1 else f"{self.messages} messages"
        return f"{self.finding.property} is broken ({self.status}, {size})"

    def account(self) -> list[tuple[str, str]]:
        steps = [*self.case.steps(), "Then short messages follow, with no faults."]
        lines = [(f"Step {number}", step) for number, step in enumerate(steps, start=1)]
        return lines + [(f"Also at #{other.moment}", other.reason) for other in self.also]

    def view(self) -> View:
        found = self.finding
        lines = [*self.account(), ("Harm", found.harm), ("Change", found.fix)]
        timeline = around(self.record, found.moment, found.reason)
        return stack(table(self.title, ["", ""], lines), timeline)

    def __repr__(self) -> str:
        return f"<{self.finding.property}: {self.finding.reason} {' '.join(self.case.steps())}>"

    def _repr_html_(self) -> str:
        return self.view()._repr_html_()


@dataclass
class Exploration:
    bugs: list[Bug] = field(default_factory=list)
    cases: int = 0  # How many were run.
    failed: int = 0
    fired: Counter[str] = field(default_factory=Counter, repr=False)  # In how many cases.
    was_interrupted: bool = False


def explore(
    target: Target,
    cases: int = 100,
    *,
    seed: int = 0,
    jobs: int = 0,
    faults: Collection[str] = EVERY_FAULT,
    properties: Iterable[Property] = PROPERTIES.values(),
    shrink_seconds: float = SHRINK_SECONDS,
    on_progress: Callable[[Exploration], object] = lambda _: None,
) -> Exploration:
    """Search for bugs. `jobs` is a number of workers, and with none it all runs in this process."""
    if unknown := set(faults) - set(EVERY_FAULT):
        raise ValueError(f"There is no fault {min(unknown)}. There are: {', '.join(EVERY_FAULT)}.")
    known, found = get_to_know(target, seed, properties), Exploration()
    left_out = getattr(target, "cannot_meet", ())
    faults = {fault for fault in faults if not any(part in fault for part in left_out)}
    sessions = 2 if PROPERTIES["separate_sessions"] in known.properties else 1
    each = partial(workers.each, jobs=jobs, in_threads=hasattr(target, "command"))

    def try_one(number: int) -> tuple[list[Bug], set[str]]:
        return _run(known, generate(f"{seed} {number}", faults, sessions))

    first: dict[tuple[str, str], Bug] = {}
    try:
        for bugs, fired in each(try_one, range(cases)):
            found.cases, found.failed = found.cases + 1, found.failed + bool(bugs)
            found.fired.update(fired)
            first = {_kind(bug.finding): bug for bug in bugs} | first
            found.bugs = [*first.values()]
            on_progress(found)
        for bug in each(partial(_shrunk, known, shrink_seconds), found.bugs):
            first[_kind(bug.finding)] = bug
    except KeyboardInterrupt:
        found.was_interrupted = True
    found.bugs = _one_for_each_cause(first.values())
    return found


def run_case(
    target: Target, case: Conversation, properties: Iterable[Property] = PROPERTIES.values()
) -> Exploration:
    """Run one case, such as a saved one."""
    bugs, fired = _run(get_to_know(target, case.seed, properties), case)
    bugs = [replace(bug, status="as saved") for bug in _one_for_each_cause(bugs)]
    return Exploration(bugs, 1, int(bool(bugs)), Counter(fired))


def _run(known: KnownAgent, case: Conversation) -> tuple[list[Bug], set[str]]:
    script = Script(case)
    record = known.run(script.case)
    findings = judge(record, known.properties)
    bugs = [Bug(case, record, one, tuple(f for f in findings if f is not one)) for one in findings]
    return bugs, script.fired(record)


def _shrunk(known: KnownAgent, seconds: float, bug: Bug) -> Bug:
    smallest, deadline = bug, time.monotonic() + seconds

    def still_fails(case: Conversation) -> bool:
        nonlocal smallest
        if time.monotonic() > deadline:
            raise TimeoutError
        same = [b for b in _run(known, case)[0] if _kind(b.finding) == _kind(bug.finding)]
        smallest = same[0] if same else smallest
        return bool(same)

    try:
        if not still_fails(bug.case):
            return replace(bug, status="flaky")
        repeats = still_fails(shrink(bug.case, still_fails))
    except TimeoutError:
        return replace(smallest, status="partly shrunk")
    return replace(smallest, status="shrunk") if repeats else replace(bug, status="flaky")


def _one_for_each_cause(bugs: Iterable[Bug]) -> list[Bug]:
    """An invalid request and the stuck chat that it causes are one bug, told by the worse harm."""
    kept: list[Bug] = []
    for bug in sorted(bugs, key=lambda b: (b.finding.property != "recovery", b.finding.moment)):
        causes = (other for other in kept if other.status == "shrunk" or other.case is bug.case)
        if not any(_kind(bug.finding) in map(_kind, other.also) for other in causes):
            kept.append(bug)
    return kept


def _kind(finding: Finding) -> tuple[str, str]:
    return finding.property, finding.kind
