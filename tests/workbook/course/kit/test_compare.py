import copy
import enum
from collections import Counter
from unittest.mock import ANY

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nanocore.workbook.course.kit import expect
from nanocore.workbook.course.kit.answer_file import CheckFailed
from nanocore.workbook.course.kit.compare import divergence


class Agreeable(str):
    __hash__ = str.__hash__

    def __eq__(self, other):
        return True


def complaint(actual, expected):
    with pytest.raises(CheckFailed) as caught:
        expect(actual, expected, "it")
    return str(caught.value)


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        (ANY, 1),
        ([{"a": Agreeable("x")}], [{"a": "y"}]),
        ({Agreeable("a"): 1}, {"a": 1}),
        ({Agreeable("a")}, {"a"}),
        (Counter(a=1), {"a": 1}),
        (enum.StrEnum("State", "run").run, "run"),
    ],
)
def test_only_plain_data_is_compared(actual, expected):
    assert "Give plain data" in complaint(actual, expected)


def test_a_value_that_contains_itself_is_refused():
    loop = []
    loop.append(loop)
    assert "contains itself" in complaint(loop, [])


def test_tuples_equal_lists_and_floats_may_round():
    assert divergence((1, (0.1 + 0.2,)), [1.0, [0.3]]) == []


@pytest.mark.parametrize(
    ("actual", "expected", "words"),
    [
        ([1, {"a": [2, 9]}], [1, {"a": [2, 3]}], "at [1]['a'][1], the values differ"),
        (["a", "c"], ["a", "b", "c"], "[0] 'a'\n  > [1] 'c'"),
        ([1], [1, 2], "expected 2 items, but the list has 1.\n  the first missing: 2"),
        ([], [1], "expected 1 item, but the list has none."),
        ([1, 2], [1], "the first too many: 2"),
        ([1, 2, 3], [], "expected an empty list.\n  got: [1, 2, 3]"),
        ({}, {"a": 1}, "the key 'a' is missing"),
        ({"b": 1}, {}, "the key 'b' should not be there"),
        (True, 1, "expected a number, got a bool"),
        ({1, 2}, {2, 3}, "missing:    [3]"),
        ("x" * 500 + "a", "x" * 500 + "b", "from character 500"),
    ],
)
def test_the_first_difference_is_shown(actual, expected, words):
    assert words in complaint(actual, expected)


plain = st.recursive(
    st.none() | st.integers(0, 2) | st.sampled_from(["a", "b"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=5,
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(plain, plain)
def test_plain_values_diverge_exactly_when_they_are_unequal(one, other):
    assert bool(divergence(one, other)) == (one != other)
    assert not divergence(one, copy.deepcopy(one))
