"""The incidents that a release made get the marks that it gave.

An answer to one fault seldom brings out another. NANOCORE_PAIRS=all tries each such pair too.
"""

import json
import os
from pathlib import Path

import pytest

from nanocore.workbook.course.incidents import Incident
from nanocore.workbook.course.incidents.answer import mark
from nanocore.workbook.course.incidents.case import Truth
from nanocore.workbook.course.incidents.classes import Key
from tests.release.conftest import since
from tests.workbook.course.incidents.parts import answer

STORED = Path(__file__).with_name("data") / "b0eb8e0.jsonl"  # See mark_incidents.py.
SCENARIOS, *CASES = map(json.loads, STORED.read_bytes().splitlines())
FAULTS = {case["truth"]["fault"] for case in CASES}

MAKE = """
import dataclasses, json, pathlib, sys
from nanocore.workbook.course.incidents import Incident
from nanocore.workbook.course.incidents.classes import Key, Pupil, write_class
from tests.workbook.course.incidents.parts import right_answer

home = pathlib.Path(sys.argv[1])
write_class(home / "class", [Pupil("ada", ["Ada Berg"])], seed=2)
case = Incident.make(home / "practice", seed=3)
case.hint()
for name, content in zip(("answer.toml", "scenario.json"), right_answer(case._truth)):
    (case.folder / name).write_bytes(content)
truth = dataclasses.asdict(Key.read(home / "class").cases["ada"].truth)
print(json.dumps([case.check().points, len(case.record.moments), len(case.log), truth]))
"""


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["truth"]["fault"] or "sound")
def test_right_partly_right_and_wrong_answers_get_the_marks_that_they_got(case):
    truth, then, now = Truth(**case["truth"]), {}, {}
    others = set() if os.environ.get("NANOCORE_PAIRS") == "all" else FAULTS - {truth.fault}
    for rule, moment, scenario, points in case["marks"]:
        if points[2] or scenario not in others:
            parts = mark(truth, *answer(rule, moment, SCENARIOS[scenario]))
            then[rule, moment, scenario] = points
            now[rule, moment, scenario] = [part.points for part in parts]
    assert [3, 3, 4] in then.values() and now == then


@since("b0eb8e0")
def test_its_cases_and_its_key_open_whole(release, tmp_path):
    points, moments, entries, truth = json.loads(release.python("-c", MAKE, tmp_path))
    case = Incident(tmp_path / "practice")
    assert case.check().points == points == 10
    assert (len(case.record.moments), len(case.log)) == (moments, entries)
    assert "Hint 2 of" in case.hint().html()
    assert "first wrong moment" in case.explain().html()
    issued = Key.read(tmp_path / "class").cases["ada"]
    assert (issued.pupil.names, issued.truth) == (["Ada Berg"], Truth(**truth))
    graded = Incident(tmp_path / "class" / "cases" / "ada" / "incident")
    assert graded.is_graded and graded.turn(truth["turn"]).html()
