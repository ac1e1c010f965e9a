from functools import partial

import pytest

from nanocore.workbook.course.authoring import verify as proof
from nanocore.workbook.course.authoring.handout import Handout
from nanocore.workbook.course.workbook import Workbook
from tests.workbook.course.toy import write_workbook

CHECKS = "exercises/90_clamp/checks.py"
WRONG = "solutions/90_clamp/wrong.toml"


@pytest.fixture
def verify(in_a_small_process):
    return partial(in_a_small_process, proof.verify)


def test_the_example_in_the_guide_is_sound(verify, tmp_path):
    book = write_workbook(tmp_path)
    assert verify(book, book.exercises[0], seeds=1) == []


def test_the_diagnose_example_is_sound_and_keeps_its_reference_back(verify, tmp_path):
    book = write_workbook(tmp_path, example="91_cut_off")
    ((exercise, hidden),) = book.hidden_checks(tmp_path / "hidden").items()
    assert verify(book, exercise) == verify(book, exercise, 1, hidden) == []
    assert not any(b"def reference" in content for content in Handout.of(book).files.values())


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("[:size][::-1]", "[size:]", "does not get full marks. test_your_test_holds"),
        ("suite.must_pass()", "return", "The scaffold must score nothing"),
        ("list(messages)", "messages", "'Tests a quirk of its own fix' passes"),
        ("suite.must_pass()", "suit.must_pass()", "is faulty. NameError"),
        ("@points(2)", "", "needs @points"),
    ],
)
def test_a_flaw_in_hidden_checks_is_named(verify, tmp_path, old, new, words):
    book = write_workbook(tmp_path, example="91_cut_off")
    hidden = tmp_path / "hidden" / "91_cut_off.py"
    hidden.write_text(hidden.read_text("utf-8").replace(old, new), encoding="utf-8")
    assert words in verify(book, book.exercises[0], hidden=hidden)[0]


@pytest.mark.parametrize(
    ("edits", "objections"),
    [
        (
            [
                ("exercises/90_clamp/exercise.toml", '"There are three cases.",', ""),
                (CHECKS, "@points(2)\n", ""),
                (CHECKS, '"""A value from low to high comes back unchanged."""', ""),
                (WRONG, 'why = "Wraps round"', 'why = "Wraps round"\ncheap = true'),
            ],
            ["three hints", "needs a docstring", "needs @points", "not cheap"],
        ),
        (
            [
                ("exercises/90_clamp/.scaffold.py", "raise NotImplementedError", "return value"),
                ("solutions/90_clamp/alternative.py", "[1]", "[0]"),
                (CHECKS, "expect(results, [low, high],", "assert (results == [low, high]), ("),
                (WRONG, '"value"]]', '"min(high, value)"]]'),
                (WRONG, "high - 1)", "high - 1"),
            ],
            [
                "The scaffold must score nothing",
                "alternative.py, with seed 0, does not get full marks",
                "equals everything must score nothing",
                "'Forgets the upper limit' passes",
                "does not load",
            ],
        ),
        ([(WRONG, '[["min(value, high)", "value"]]', '[["low", "x"]]')], ["occurs 2 times"]),
        ([(WRONG, "test_inside_is_unchanged", "test_typo")], ["has no check 'test_typo'"]),
    ],
)
def test_each_flaw_in_an_exercise_is_named(verify, tmp_path, edits, objections):
    write_workbook(tmp_path)
    for name, old, new in edits:
        path = tmp_path / name
        path.write_text(path.read_text("utf-8").replace(old, new), encoding="utf-8")
    book = Workbook.find(tmp_path)
    problems = verify(book, book.exercises[0])
    assert len(problems) == len(objections), problems
    for problem, words in zip(problems, objections, strict=True):
        assert words in problem
