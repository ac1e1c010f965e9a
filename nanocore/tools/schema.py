"""Checks a model's arguments against the part of JSON Schema that tools use.

A general validator would refuse `"21"` for an integer. Models write that often and its meaning is
plain, so it is converted, which saves a round trip.
"""

import json
import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from nanocore.tools.base import ToolError

Schema = Mapping[str, Any]

TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
    "null": (type(None),),
}
BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def validate_arguments(arguments: dict[str, Any], schema: Schema) -> Any:
    """Validate a call's arguments. Some models wrap them twice, as `{"arguments": {...}}`."""
    wrapped = arguments.keys() == {"arguments"} and isinstance(arguments["arguments"], dict)
    if wrapped and "arguments" not in schema.get("properties", {}):
        return validate(arguments["arguments"], schema)
    return validate(arguments, schema)


def validate(value: Any, schema: Schema, name: str = "arguments") -> Any:
    """Return the value with plain slips converted, or raise ToolError naming what is wrong."""
    if value is None and schema.get("nullable"):
        return None
    if "type" in schema:
        value = _convert(value, schema["type"], name)
    if "enum" in schema and value not in schema["enum"]:
        raise ToolError(f"{name} must be one of {json.dumps(schema['enum'])}")
    if type(value) in (int, float):
        _check_range(value, schema.get("minimum"), schema.get("maximum"), name)
    if isinstance(value, str):
        _check_range(len(value), schema.get("minLength"), schema.get("maxLength"), f"len({name})")
    if isinstance(value, list):
        _check_range(len(value), schema.get("minItems"), schema.get("maxItems"), f"len({name})")
        return [validate(v, schema.get("items", {}), f"{name}[{i}]") for i, v in enumerate(value)]
    if isinstance(value, dict):
        return _validate_object(value, schema, name)
    return value


def _validate_object(value: dict[str, Any], schema: Schema, name: str) -> dict[str, Any]:
    properties = schema.get("properties", {})
    for key in schema.get("required", ()):
        if key not in value:
            raise ToolError(f"{name}.{key} is required")
    for key in value:
        if key not in properties and schema.get("additionalProperties") is False:
            raise ToolError(f"{name}.{key} is unknown; use {', '.join(properties)}")
    return {key: validate(v, properties.get(key, {}), f"{name}.{key}") for key, v in value.items()}


def _convert(value: Any, wanted: str | list[str], name: str) -> Any:
    names = [wanted] if isinstance(wanted, str) else wanted
    readings = [value]
    if isinstance(value, str):
        for number in (int, float):
            with suppress(ValueError):
                readings.append(number(value))
        readings.append(BOOLEANS.get(value.lower(), value))
    elif isinstance(value, int | float):
        readings.append(str(value))
    for reading in readings:
        if isinstance(reading, float) and not math.isfinite(reading):
            break
        # Exact types, because to isinstance True is an int.
        if any(type(reading) in TYPES[type_name] for type_name in names):
            return reading
    raise ToolError(f"{name} must be of type {' or '.join(names)}")


def _check_range(number: float, low: float | None, high: float | None, name: str) -> None:
    if low is not None and number < low:
        raise ToolError(f"{name} must be at least {low}")
    if high is not None and number > high:
        raise ToolError(f"{name} must be at most {high}")
