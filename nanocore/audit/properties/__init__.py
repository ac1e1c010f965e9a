"""What is always true of a sound agent. A property knows nothing of what made the record."""

from collections.abc import Iterable

from nanocore.audit.properties import memory, requests, tools, turns
from nanocore.audit.properties.property import Finding, Property
from nanocore.audit.properties.run import Run
from nanocore.record import Recorded

PROPERTIES: dict[str, Property] = {
    each.id: each
    for each in (
        requests.valid_requests,
        tools.true_calls,
        tools.at_most_once,
        tools.true_results,
        turns.true_replies,
        memory.nothing_forgotten,
        memory.nothing_doubled,
        memory.separate_sessions,
        requests.polite_retries,
        requests.stable_prefix,
        turns.no_leaked_key,
        turns.turns_end,
        turns.recovery,
    )
}


def judge(run: Recorded, properties: Iterable[Property] = PROPERTIES.values()) -> list[Finding]:
    """The first finding of each kind, in the order of their moments."""
    joined, first = Run.of_record(run), dict[tuple[str, str], Finding]()
    for each in properties:
        for finding in each.findings(joined):
            first.setdefault((finding.property, finding.kind), finding)
    return sorted(first.values(), key=lambda finding: finding.moment)
