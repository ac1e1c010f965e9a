"""From the record of a run to a scenario that plays it again, with no key and no side effect."""

from nanocore.audit.staging.scenario import Scenario
from nanocore.audit.staging.scenario_file import parse_scenario
from nanocore.record import Record
from nanocore.workbook.lab.replay.to_scenario import to_scenario

__all__ = ["scenario_of"]


def scenario_of(record: Record) -> Scenario:
    """The scenario that `nanocore trace FILE --scenario` would write."""
    return parse_scenario(to_scenario(record))
