"""A server may use all of JSON Schema 2020-12. Neither providers nor our validator know it all."""

import json

from nanocore.messages import Json

TYPES = ("string", "integer", "number", "boolean", "array", "object", "null")
# OpenAI refuses a whole request if one tool has one of these at the top of its schema.
NOT_AT_THE_TOP = ("anyOf", "oneOf", "allOf", "enum", "const", "not")


def for_the_model(schema: Json) -> Json:
    """A schema that providers accept. What they would refuse is moved into the description."""
    offered: Json = {"properties": {}} | json.loads(json.dumps(schema), object_hook=_with_items)
    if moved := {word: offered.pop(word) for word in NOT_AT_THE_TOP if word in offered}:
        choices = [choice for value in moved.values() if type(value) is list for choice in value]
        for choice in choices:
            if isinstance(choice, dict) and isinstance(choice.get("properties"), dict):
                offered["properties"] = choice["properties"] | offered["properties"]
        rule = f"The arguments must also match: {json.dumps(moved)}"
        offered["description"] = f"{offered.get('description', '')} {rule}".strip()
    return offered


def _with_items(schema: Json) -> Json:
    return {"items": {}} | schema if "array" in _types(schema) else schema


def for_checking(schema: object) -> Json:
    """Only the rules that cannot refuse a valid call. The server checks the rest.

    A `pattern` is left out too: Python reads it differently, and it could run for hours.
    """
    if not isinstance(schema, dict):
        return {}
    plain: Json = {}
    if (types := _types(schema)) and all(name in TYPES for name in types):
        plain["type"] = [*types, "null"] if schema.get("nullable") else types
    if isinstance(required := schema.get("required"), list):
        plain["required"] = [name for name in required if isinstance(name, str)]
    if isinstance(properties := schema.get("properties"), dict):
        plain["properties"] = {name: for_checking(rules) for name, rules in properties.items()}
        if "additionalProperties" in schema:
            is_open = schema["additionalProperties"] is not False or "patternProperties" in schema
            plain["additionalProperties"] = is_open
    if "items" in schema and "prefixItems" not in schema:
        plain["items"] = for_checking(schema["items"])
    if (choices := schema.get("anyOf") or schema.get("oneOf")) and isinstance(choices, list):
        plain["anyOf"] = [for_checking(choice) for choice in choices]
    return plain


def _types(schema: Json) -> list[object]:
    found = schema.get("type", [])
    return found if isinstance(found, list) else [found]
