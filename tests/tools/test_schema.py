"""Arguments are checked, and plain slips converted."""

import pytest

from nanocore.tools.base import ToolError
from nanocore.tools.schema import validate, validate_arguments

OPTIONAL = {"anyOf": [{"type": "integer"}, {"type": "null"}]}


@pytest.mark.parametrize(
    ("kind", "written", "meant"),
    [
        ("integer", "21", 21),
        ("integer", " 007", 7),
        ("integer", 3.0, 3),
        ("integer", "3.0", 3),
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


@pytest.mark.parametrize(
    ("value", "rules"),
    [
        ("007", {"anyOf": [{"$ref": "#/$defs/text"}, {"type": "integer"}]}),
        ("1", {"anyOf": [{"enum": ["1"]}, {"type": "boolean"}]}),
        (7, {"anyOf": [{"minimum": 1}, {"type": "string"}]}),
        ("7", {"anyOf": [True, {"type": "integer"}]}),
        (["007", 1], {"prefixItems": [{"type": "string"}], "items": {"type": "integer"}}),
    ],
)
def test_a_valid_value_is_not_converted_even_beside_a_slip(value, rules):
    slip = {"anyOf": [{"const": "auto"}, {"type": "integer"}]}
    schema = {"properties": {"a": rules, "b": slip}, "$defs": {"text": {"type": "string"}}}
    assert validate({"a": value, "b": "2"}, schema) == {"a": value, "b": 2}


@pytest.mark.parametrize("schema", [{}, {"properties": {"a": {}}, "additionalProperties": {}}])
def test_arguments_are_not_unwrapped_for_a_tool_that_takes_any_name(schema):
    assert validate_arguments({"arguments": {"a": 1}}, schema) == {"arguments": {"a": 1}}


def test_nested_and_nullable_values_are_handled():
    items = {"type": "integer", "nullable": True}
    schema = {"type": "object", "properties": {"x": {"type": "array", "items": items}}}
    assert validate({"x": ["1", None], "y": "2"}, schema) == {"x": [1, None], "y": "2"}


@pytest.mark.parametrize(
    ("value", "schema", "complaint"),
    [
        (True, {"type": "integer"}, "x must be integer"),
        ("2.5", {"type": "integer"}, "x must be integer"),
        ("nan", {"type": "number"}, "x must be number"),
        (float("nan"), {"type": "number", "maximum": 100}, "x must be a finite number"),
        ({"a": 1}, {"type": "string"}, "x must be string"),
        ("c", {"enum": ["a"]}, "x must be one of ['a']"),
        ("2", {"type": "integer", "minimum": 3}, "x must be bigger than or equal to 3"),
        (
            ["abc"],
            {"items": {"maxLength": 2}},
            "x[0] must be shorter than or equal to 2 characters",
        ),
        ({}, {"required": ["a"]}, "x must contain ['a'] properties"),
        ({"b": 1}, {"additionalProperties": False}, "x must not contain {'b'} properties"),
        ("a1", {"pattern": "^[a-z]+$"}, "x must match pattern ^[a-z]+$"),
        ([], OPTIONAL, "x cannot be validated by any definition"),
        (
            0,
            {"$ref": "#/$defs/n", "$defs": {"n": {"const": 1}}},
            "x must be same as const definition: 1",
        ),
    ],
)
def test_a_mistake_is_named_with_its_place(value, schema, complaint):
    with pytest.raises(ToolError) as caught:
        validate(value, schema, "x")
    assert str(caught.value) == complaint


def test_a_slip_is_converted_inside_a_choice_and_no_default_is_filled_in():
    schema = {"properties": {"a": OPTIONAL, "b": {"default": 1}, "c": {"format": "our-own"}}}
    assert validate({"a": "4", "c": "x"}, schema) == {"a": 4, "c": "x"}


@pytest.mark.parametrize("address", ["http://schemas.invalid/a.json", "file:///a.json", "a.json"])
def test_a_ref_is_never_fetched(monkeypatch, address):
    opened = []
    monkeypatch.setattr("urllib.request.urlopen", opened.append)
    with pytest.raises(ToolError, match="points outside it"):
        validate({}, {"$ref": address})
    assert opened == []
