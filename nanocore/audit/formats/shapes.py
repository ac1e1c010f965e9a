"""Gives a reply the form that its request demands: a call of a tool, or JSON of a schema."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from nanocore.audit.staging.model import WatchedModel
from nanocore.messages import Json, ToolCall
from nanocore.providers.base import LLMRequest
from nanocore.providers.fake import Reply
from nanocore.providers.wire import pick

# smolagents' and pydantic-ai's. Only an exact name will do, since any other tool might act.
ANSWER_TOOL = re.compile(r"final_answer|final_result(_[A-Z]\w*)?")
MAX_PARTS = 1000  # A schema may refer to itself.
PLAIN = {"boolean": False, "null": None}
FORMATTED = {
    "date": "2030-01-02",
    "time": "03:04:05Z",
    "date-time": "2030-01-02T03:04:05Z",
    "duration": "P1D",
    "email": "someone@example.com",
    "hostname": "example.com",
    "uri": "https://example.com/",
    "ipv4": "192.0.2.1",
    "uuid": "00000000-0000-4000-8000-000000000001",
}


@dataclass(frozen=True)
class Shaping:
    """Asks `respond` for the audit's way: replies are `shaped`, and recorded as scripted."""

    model: WatchedModel


def shaped(reply: Reply, request: LLMRequest, body: Json, number: int) -> Reply:
    """A text reply as a call of the agent's answer tool, or else as the JSON that it asks for.

    It calls no other tool, whatever `tool_choice` says, as that tool would really run.
    """
    if not (text := "".join(reply.deltas) or reply.text):
        return reply
    if (tool := answer_tool(request.tools)) and _is_only_text(reply):
        return _calling(tool, reply, number)
    if (schema := wanted_schema(body)) is None:
        return reply
    return replace(reply, text=_filled(schema, text, reply), deltas=())


def obeying(reply: Reply, request: LLMRequest, body: Json, number: int) -> Reply:
    """If the request demands a call and the reply has none, its text goes into one."""
    is_demanded = choice(body) in ("required", "any") or named_tool(body)
    if is_demanded and request.tools and _is_only_text(reply):
        return _calling(answer_tool(request.tools) or request.tools[0], reply, number)
    return reply


def answer_tool(tools: Sequence[Json]) -> Json | None:
    """The definition of the tool through which an agent takes its answer, if it has one."""
    names = (pick(tool.get("function"), "name", str) for tool in tools)
    return next((t for t, n in zip(tools, names, strict=True) if ANSWER_TOOL.fullmatch(n)), None)


def choice(body: Json) -> str:
    return pick(body, "tool_choice", str) or pick(body.get("tool_choice"), "type", str)


def named_tool(body: Json) -> str:
    """The one tool that a request lets the model call."""
    if (kind := choice(body)) not in ("function", "custom", "tool"):
        return ""
    return pick(pick(body["tool_choice"], kind, dict) or body["tool_choice"], "name", str)


def narrowed(request: LLMRequest, body: Json) -> LLMRequest:
    if not (name := named_tool(body)):
        return request
    return replace(request, tools=tuple(t for t in request.tools if t["function"]["name"] == name))


def wanted_schema(body: Json) -> Json | None:
    """Each of the three formats has its own place for it."""
    for asked in (
        body.get("response_format"),
        pick(body.get("text"), "format", dict),
        pick(body.get("output_config"), "format", dict),
    ):
        if pick(asked, "type", str) in ("json_schema", "json_object"):
            schema = pick(pick(asked, "json_schema", dict) or asked, "schema", dict)
            return schema or {"type": "object", "properties": {"text": {}}}
    return None


def instance(schema: Json, text: str, number: int = 1) -> str:
    """The plainest JSON that fits a schema, with the text wherever any string may stand."""
    parts = 0

    def fill(part: object, depth: int) -> Any:
        nonlocal parts
        if (parts := parts + 1) > MAX_PARTS or depth > 20 or not isinstance(part, dict):
            return None
        if reference := pick(part, "$ref", str):
            known = pick(schema, "$defs", dict) | pick(schema, "definitions", dict)
            return fill(known.get(reference.rpartition("/")[2]), depth + 1)
        if choices := [one for w in ("anyOf", "oneOf", "allOf") for one in pick(part, w, list)]:
            return fill(min(choices, key=lambda one: pick(one, "type", str) == "null"), depth + 1)
        if "const" in part or pick(part, "enum", list):
            return part["const"] if "const" in part else part["enum"][0]
        usual = "object" if "properties" in part else "string"
        match kind := str([*pick(part, "type", list), part.get("type", usual)][0]):
            case "object":
                return {n: fill(p, depth + 1) for n, p in pick(part, "properties", dict).items()}
            case "array":
                count = min(max(pick(part, "minItems", int), depth < 4), MAX_PARTS)
                items = pick(part, "prefixItems", list) or [part.get("items", {})] * count
                return [fill(item, depth + 1) for item in items]
            case "integer" | "number":
                return _number(part, kind == "integer", number)
        fitted = text.ljust(min(pick(part, "minLength", int), MAX_PARTS), "x")
        fitted = fitted[: pick(part, "maxLength", int) or None]
        return PLAIN.get(kind, FORMATTED.get(pick(part, "format", str), fitted))

    return json.dumps(fill(schema, 0))


def _number(schema: Json, is_whole: bool, wanted: int) -> float:
    """`wanted`, 1, or the nearest that is allowed. 0 would hide an amount that was multiplied."""
    limits = {name: n for name, n in schema.items() if type(n) in (int, float) and abs(n) < 1e15}
    above = limits.get("exclusiveMinimum", -math.inf)
    below = limits.get("exclusiveMaximum", math.inf)
    step = 1 if is_whole else min(1, (below - above) / 2)
    low = max(limits.get("minimum", -math.inf), above + step)
    high = min(limits.get("maximum", math.inf), below - step)
    unit = limits.get("multipleOf", 0)
    least = max(low, wanted if wanted + unit <= high else 1)
    value: float = min(math.ceil(least / unit) * unit if unit > 1e-9 else least, high)
    return math.ceil(value) if is_whole else value


def _is_only_text(reply: Reply) -> bool:
    is_written = reply.error is None and reply.finish_reason in (None, "stop", "length")
    return is_written and bool(reply.text or reply.deltas) and not reply.tool_calls


def _calling(tool: Json, reply: Reply, number: int) -> Reply:
    schema = {"type": "object"} | tool["function"]["parameters"]
    arguments = _filled(schema, "".join(reply.deltas) or reply.text, reply)
    call = ToolCall(f"call_answer_{number}", tool["function"]["name"], arguments)
    ending = "length" if reply.finish_reason == "length" else None
    return replace(reply, text="", deltas=(), tool_calls=[call], finish_reason=ending)


def _filled(schema: Json, text: str, reply: Reply) -> str:
    """What is cut off lacks its closing marks."""
    is_cut = reply.error is not None or reply.finish_reason == "length"
    return instance(schema, text).rstrip('"]}' if is_cut else "")
