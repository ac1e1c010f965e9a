"""Arguments are checked, and plain slips converted."""

import pytest

from nanocore.tools.base import ToolError
from nanocore.tools.schema import validate


@pytest.mark.parametrize(
    ("kind", "written", "meant"),
    [
        ("integer", "21", 21),
        ("integer", " 007", 7),
        ("number", "2.5", 2.5),
        ("boolean", "False", False),
        ("boolean", "yes", True),
        ("boolean", "0", False),
        ("string", 5, "5"),
        ("string", "5", "5"),
        (["integer", "null"], None, None),
    ],
)
def test_a_plain_slip_is_converted(kind, written, meant):
    value = validate(written, {"type": kind})
    assert (value, type(value)) == (meant, type(meant))


def test_nested_and_nullable_values_are_handled():
    items = {"type": "integer", "nullable": True}
    schema = {"type": "object", "properties": {"x": {"type": "array", "items": items}}}
    assert validate({"x": ["1", None], "y": "2"}, schema) == {"x": [1, None], "y": "2"}


@pytest.mark.parametrize(
    ("value", "schema", "complaint"),
    [
        (True, {"type": "integer"}, "x must be of type integer"),
        ("2.5", {"type": "integer"}, "x must be of type integer"),
        ("nan", {"type": "number"}, "x must be of type number"),
        ({"a": 1}, {"type": "string"}, "x must be of type string"),
        ("c", {"enum": ["a"]}, 'x must be one of ["a"]'),
        ("2", {"type": "integer", "minimum": 3}, "x must be at least 3"),
        (["abc"], {"items": {"maxLength": 2}}, "len(x[0]) must be at most 2"),
        ({}, {"required": ["a"]}, "x.a is required"),
        (
            {"b": 1},
            {"properties": {"a": {}}, "additionalProperties": False},
            "x.b is unknown; use a",
        ),
    ],
)
def test_a_mistake_is_named_with_its_place(value, schema, complaint):
    with pytest.raises(ToolError) as caught:
        validate(value, schema, "x")
    assert str(caught.value) == complaint
