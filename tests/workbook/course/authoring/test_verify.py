import pytest

from nanocore.workbook.course.authoring.verify import verify
from nanocore.workbook.course.workbook import Workbook
from tests.workbook.course.toy import write_workbook

CHECKS = "exercises/90_clamp/checks.py"
WRONG = "solutions/90_clamp/wrong.toml"


def test_the_example_in_the_guide_is_sound(tmp_path):
    book = write_workbook(tmp_path)
    assert verify(book, book.exercises[0], seeds=1) == []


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
def test_each_flaw_in_an_exercise_is_named(tmp_path, edits, objections):
    write_workbook(tmp_path)
    for name, old, new in edits:
        path = tmp_path / name
        path.write_text(path.read_text("utf-8").replace(old, new), encoding="utf-8")
    book = Workbook.find(tmp_path)
    problems = verify(book, book.exercises[0])
    assert len(problems) == len(objections), problems
    for problem, words in zip(problems, objections, strict=True):
        assert words in problem
