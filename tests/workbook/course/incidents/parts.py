"""Answers for the tests of incidents."""

import json

from nanocore.workbook.course.incidents.case import reference_scenario
from nanocore.workbook.course.incidents.faults import FAULTS


def answer(rule, moment=0, scenario=None):
    """The bytes of answer.toml and of scenario.json."""
    return f'rule = "{rule}"\nmoment = {moment}\n'.encode(), json.dumps(scenario).encode()


def right_answer(truth):
    if not truth.fault:
        return answer("none")
    rule = FAULTS[truth.fault].rule
    return answer(rule, truth.first[rule][0], reference_scenario(truth.fault))
