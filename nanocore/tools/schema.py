"""Checks a model's arguments against a tool's JSON Schema.

A validator alone would refuse `"21"` for an integer. Models write that often and its meaning is
plain, so it is converted first, which saves a round trip. A valid value is never converted.
"""

import json
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, NoReturn

from nanocore.tools.base import ToolError

Schema = Mapping[str, Any]

TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
}
BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def validate_arguments(arguments: dict[str, Any], schema: Schema) -> Any:
    """Validate a call's arguments. Some models wrap them again, as `{"arguments": {...}}`."""
    names_them_all = "properties" in schema or "required" in schema
    takes_any_name = schema.get("additionalProperties", not names_them_all) is not False
    if not takes_any_name and "arguments" not in schema.get("properties", {}):
        while arguments.keys() == {"arguments"} and isinstance(arguments["arguments"], dict):
            arguments = arguments["arguments"]
    return validate(arguments, schema)


def validate(value: Any, schema: Schema, name: str = "arguments") -> Any:
    """Return the value with plain slips converted, or raise ToolError naming what is wrong."""
    value = _convert(value, schema, name)
    try:
        _compile(json.dumps(schema, default=dict))(value, name_prefix=name)
    except ValueError as mistake:  # The library's errors are of this kind.
        raise ToolError(str(mistake)) from None
    return value


@lru_cache(maxsize=512)
def _compile(schema: str) -> Callable[..., object]:
    import fastjsonschema  # Here, so that only a process that calls a tool waits for it.

    definition = json.loads(schema, object_hook=_as_draft_7)
    try:
        check: Callable[..., object] = fastjsonschema.compile(
            definition, handlers=_NoFetching(), use_default=False, use_formats=False
        )
    except Exception as fault:
        raise ToolError(f"the tool's own schema cannot be used: {fault}") from None
    return check


class _NoFetching(dict[str, Any]):
    """Claims every kind of address, or the library would download what a `$ref` names."""

    def __contains__(self, scheme: object) -> bool:
        return True

    def __missing__(self, scheme: str) -> NoReturn:
        raise ValueError("a $ref points outside it")


def _as_draft_7(schema: dict[str, Any]) -> dict[str, Any]:
    """The validator knows neither the newer `prefixItems`, nor OpenAPI's `nullable`."""
    if isinstance(schema.get("prefixItems"), list):
        schema |= {"items": schema["prefixItems"], "additionalItems": schema.get("items", True)}
    if schema.get("nullable") is True:
        for keyword, null in (("type", "null"), ("enum", None)):
            if keyword in schema:
                schema[keyword] = [*_listed(schema[keyword]), null]
    return schema


def _convert(value: Any, schema: object, name: str) -> Any:
    """Read a value as the type that is wanted, if it can be. Judging it is the validator's job."""
    rules = schema if isinstance(schema, Mapping) else {}
    if isinstance(value, dict):
        known = rules.get("properties", {})
        return {key: _convert(v, known.get(key), f"{name}.{key}") for key, v in value.items()}
    if isinstance(value, list):
        each = None if "prefixItems" in rules else rules.get("items")
        return [_convert(v, each, f"{name}[{i}]") for i, v in enumerate(value)]
    if isinstance(value, float) and not math.isfinite(value):  # NaN would pass any limit.
        raise ToolError(f"{name} must be a finite number")
    choices = [rules] if "type" in rules else rules.get("anyOf", [rules])
    if not all(isinstance(c, Mapping) and _is_plain(c, value) for c in choices):
        return value
    wanted = [t for c in choices for n in _listed(c.get("type")) for t in TYPES.get(n, ())]
    # Exact types, because to isinstance True is an int.
    return next((reading for reading in _readings(value) if type(reading) in wanted), value)


def _is_plain(rules: Schema, value: object) -> bool:
    """Does the type alone show whether a value must be converted? Behind a `$ref`, it does not."""
    allowed = [rules["const"]] if "const" in rules else rules.get("enum", [value])
    return "type" in rules or value not in allowed


def _readings(value: object) -> list[object]:
    readings = [value]
    if isinstance(value, str):
        with suppress(ValueError):
            readings.append(int(value))
        with suppress(ValueError):
            readings += [float(value)] if math.isfinite(float(value)) else []
        readings.append(BOOLEANS.get(value.lower(), value))
    readings += [int(r) for r in readings if isinstance(r, float) and r.is_integer()]
    return [*readings, str(value)] if isinstance(value, int | float) else readings


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
