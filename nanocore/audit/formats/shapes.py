"""Puts a text reply into the JSON that a request asks for, so that its agent can read it."""

import json
from dataclasses import replace
from typing import Any

from nanocore.audit.staging.model import WatchedModel
from nanocore.messages import Json
from nanocore.providers.base import Delta, LLMRequest, LLMResponse, OnDelta, ProviderError
from nanocore.providers.wire import pick

MAX_PARTS = 1000  # A schema may refer to itself.
PLAIN = {"boolean": False, "integer": 0, "number": 0, "null": None}


class Shaping:
    """A model that obeys response formats. The record keeps its replies as they were scripted."""

    def __init__(self, model: WatchedModel) -> None:
        self._model, self.refuse = model, model.refuse

    async def chat(
        self, request: LLMRequest, on_delta: OnDelta | None = None, body: Json | None = None
    ) -> LLMResponse:
        if (schema := wanted_schema(body or {})) is None:
            return await self._model.chat(request, on_delta, body)
        shown: list[str] = []

        async def hold_back(delta: Delta) -> None:
            shown.append(delta.content)

        try:
            reply = await self._model.chat(request, hold_back if on_delta else None, body)
        except ProviderError:
            if on_delta and shown:  # What is cut off lacks its closing marks.
                await on_delta(Delta("text", instance(schema, "".join(shown)).rstrip('"]}')))
            raise
        reply = replace(reply, content=reply.content and instance(schema, reply.content))
        if on_delta and reply.content:
            await on_delta(Delta("text", reply.content))
        return reply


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


def instance(schema: Json, text: str) -> str:
    """The plainest JSON that fits a schema, with the text wherever a string may stand."""
    parts = 0

    def fill(part: object, depth: int) -> Any:
        nonlocal parts
        if (parts := parts + 1) > MAX_PARTS or depth > 20 or not isinstance(part, dict):
            return None
        if reference := pick(part, "$ref", str):
            known = pick(schema, "$defs", dict) | pick(schema, "definitions", dict)
            return fill(known.get(reference.rpartition("/")[2]), depth + 1)
        if choices := pick(part, "anyOf", list) or pick(part, "oneOf", list):
            return fill(choices[0], depth + 1)
        if "const" in part or pick(part, "enum", list):
            return part["const"] if "const" in part else part["enum"][0]
        match kind := str([*pick(part, "type", list), part.get("type")][0]):
            case "object":
                return {n: fill(p, depth + 1) for n, p in pick(part, "properties", dict).items()}
            case "array":
                return [fill(part.get("items", {}), depth + 1)] if depth < 4 else []
        return PLAIN.get(kind, text)

    return json.dumps(fill(schema, 0))
