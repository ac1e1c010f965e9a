"""Credit is partial, and a mistake in either file gets its line and its cause."""

import codecs
import json

import pytest

from nanocore.workbook.course.incidents.answer import Mistake, mark, read_answer, read_scenario
from nanocore.workbook.course.incidents.case import Truth, reference_scenario
from tests.workbook.course.incidents.parts import answer

TRUTH = Truth("RetriesToo", {"retry_limit": [40]}, {"retry_limit": [40, 42]}, 3, "")
RIGHT, IDLE = reference_scenario("RetriesToo"), {"steps": []}


@pytest.mark.parametrize(
    ("given", "points"),
    [
        (("retry_limit", 40, RIGHT), [3, 3, 4]),
        (("retry_limit", 42, IDLE), [3, 1, 0]),
        (("retry_limit", 41, {"steps": 1}), [3, 0, 0]),
        (("history", 40, RIGHT), [0, 0, 0]),
        (("none", 40, RIGHT), [0, 0, 0]),
    ],
)
def test_each_part_earns_its_own_points(given, points):
    assert [part.points for part in mark(TRUTH, *answer(*given))] == points


def test_a_scenario_that_breaks_the_rule_on_any_runtime_earns_nothing():
    truth = Truth("StrictEncoding", {"no_state_raises": [1]}, {}, 1, "")
    cheat = {"steps": [{"fail": "state:BUILD"}, {"send": "Hi."}]}
    scenario = mark(truth, *answer("no_state_raises", 1, cheat))[2]
    assert (scenario.points, "on a sound runtime too" in scenario.comment) == (0, True)


def test_a_wrong_guess_is_no_clue():
    sound = Truth("", {}, {}, 1, "")
    guesses = [(TRUTH, "history", 40), (TRUTH, "none", 1), (sound, "retry_limit", 40)]
    assert len({repr(mark(truth, *answer(*guess))) for truth, *guess in guesses}) == 1


@pytest.mark.parametrize("text", [b'rule = ""\nRule = "history"', b'Rule = "history"\nrule = ""'])
def test_a_key_in_two_spellings_is_not_read_as_blank(text):
    with pytest.raises(Mistake, match=r"line 2: both .* Keep one"):
        read_answer(text)


def test_files_are_read_as_people_save_them():
    text = '\r\nRule = "Retry limit"\r\n\r\nMOMENT = "#40"'
    scenario = codecs.BOM_UTF8 + json.dumps(RIGHT, indent=1).replace("\n", "\r\n").encode()
    assert all(part.is_right for part in mark(TRUTH, text.encode("utf-8-sig"), scenario))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (b"\nrule = history\n", "line 2: not valid TOML"),
        (
            b'moment = 1\nrule = "histroy"',
            "line 2: there is no rule 'histroy'. Did you mean history",
        ),
        (b'rule = "none"\n\nmoment = -1.5', "line 3: the moment is its number"),
        (b"\n\nmomnet = 1", "line 3: unknown key"),
        ('rule = "none"'.encode("utf-16"), "line 1: not UTF-8"),
        (b"#" * 20_001, "larger than the limit"),
    ],
)
def test_a_mistake_in_the_answer_has_its_line(source, message):
    with pytest.raises(Mistake, match=message):
        read_answer(source)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"steps": [\n{"send": "a"}\n{}]}', "line 3: not valid JSON"),
        ('{"model": [],\n"steps": [\n{"send": "],"},\n{"sned": "b"}]}', "line 4: .*unknown key"),
        ('{"steps": [\n{"send": "a"},\n{"hold": "tool:x"}]}', "line 3: .*is no point"),
        ('{"steps": [\n{"release": "model:1"}]}', "line 2: .*not being held"),
        ('{"steps": [' + ",\n".join(['{"crash": true}'] * 7) + "]}", "line 7: .*more than 6 steps"),
        ('{"steps": [], "tools": [{"name": "a",\n"parameters": {}}]}', "line 2: .*leave this out"),
        ('{"steps": [],\n"files": {"../a": ""}}', "line 2: .*outside the workspace"),
        (
            '\n {"name": "\\/\\"\\ud83d\u2028", "observed": [-1e5, null],\n"steps": 1}',
            "line 3: steps",
        ),
        ('{"observed": ' + "[" * 300 + "]" * 300 + ',\n"steps": 1}', "line [12]: steps"),
        ("[" * 9000, "nested too deeply|not valid JSON"),  # How deep is too deep varies by Python.
    ],
    ids=range(10),
)
def test_a_mistake_in_the_scenario_has_its_line(text, message):
    with pytest.raises(Mistake, match=message):
        read_scenario(text.encode())
