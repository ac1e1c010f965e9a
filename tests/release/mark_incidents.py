"""Has a release mark answers to its own incidents, which takes minutes, so the marks are stored.

Run it in a checkout of that release: python PATH/mark_incidents.py > PATH/data/COMMIT.jsonl
"""

import json
from dataclasses import asdict

from nanocore.workbook.course.incidents.answer import mark
from nanocore.workbook.course.incidents.case import case_of, reference_scenario
from nanocore.workbook.course.incidents.faults import FAULTS
from nanocore.workbook.course.incidents.folder import FIRST_SCENARIO
from tests.workbook.course.incidents.parts import answer
from tests.workbook.course.incidents.test_cases import CATCH_ALL

SCENARIOS = {name: reference_scenario(name) for name in FAULTS} | {
    "untouched": FIRST_SCENARIO,
    "catch-all": CATCH_ALL,
    "breaks any runtime": {"steps": [{"fail": "state:BUILD"}, {"send": "Hi."}]},
    "malformed": {"steps": 1},
}


def answers(truth):
    """Each broken rule with each scenario, then other moments, and then wrong rules."""
    for rule, (first, *also) in truth.first.items():
        yield from ((rule, first, scenario) for scenario in SCENARIOS)
        for moment in sorted({*also, truth.near[rule][-1], first + 1, 0} - {first}):
            yield rule, moment, "malformed"
    for rule in ("none", "", "no_such_rule", "history", "valid_request"):
        if rule not in truth.first:
            yield rule, 1, truth.fault or "untouched"


if __name__ == "__main__":
    print(json.dumps(SCENARIOS))
    for name, level in [*((name, fault.level) for name, fault in FAULTS.items()), ("", 1)]:
        truth = case_of(name, "release", level, "vague").truth
        marks = [
            (
                rule,
                at,
                key,
                [part.points for part in mark(truth, *answer(rule, at, SCENARIOS[key]))],
            )
            for rule, at, key in answers(truth)
        ]
        print(json.dumps({"truth": asdict(truth), "marks": marks}, separators=(",", ":")))
