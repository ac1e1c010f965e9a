"""Reads a request's JSON. What cannot be read is refused, with its place."""

import json
import zlib
from collections.abc import Iterator
from typing import Any

from nanocore.messages import AssistantMessage, Json, Message, ToolCall
from nanocore.providers.base import ProviderError
from nanocore.providers.wire import pick
from nanocore.security.secrets import REDACTED

MAX_BYTES = 32_000_000
MAX_DEPTH = 100
TOO_LARGE = f"The request is larger than the limit of {MAX_BYTES:,} bytes."
CREDENTIALS = {"api_key", "authorization", "authorization_token", "headers"}
FREE_TEXT = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}


def parse(raw: bytes) -> Json:
    try:
        if raw.startswith(b"\x1f\x8b"):  # No JSON starts as gzip does.
            raw = zlib.decompressobj(wbits=31).decompress(raw, MAX_BYTES + 1)
        if len(raw) > MAX_BYTES:
            raise ProviderError(TOO_LARGE, 413, code="request_too_large")
        body = json.loads(raw)
    except (ValueError, RecursionError, zlib.error):
        raise malformed("The body is not valid JSON.") from None
    if not isinstance(body, dict):
        raise malformed("The body must be a JSON object.")
    if is_too_deep(body):
        raise malformed(f"The body is nested more than {MAX_DEPTH} deep.")
    return body


def is_too_deep(data: Json) -> bool:
    level: list[Any] = [data]
    for _ in range(MAX_DEPTH):
        values = (outer.values() if type(outer) is dict else outer for outer in level)
        if not (level := [one for some in values for one in some if type(one) in (dict, list)]):
            return False
    return True


def without_keys(body: Json) -> Json:
    """A request may carry the credentials of a tool server that the provider is to call."""
    for tool in (*pick(body, "tools", list), *pick(body, "mcp_servers", list), body):
        for name in CREDENTIALS & tool.keys() if isinstance(tool, dict) else ():
            tool[name] = REDACTED  # type: ignore[index]
    return body


def malformed(message: str) -> ProviderError:
    return ProviderError(message, 400)


def need(data: object, name: str, kind: Any, place: str = "") -> Any:
    """A field that must be there, of this type or union of types."""
    if not isinstance(data, dict):
        raise malformed(f"{place.rstrip('.')} must be an object.")
    if not isinstance(value := data.get(name), kind):
        raise malformed(f"{place}{name} {'has the wrong type' if name in data else 'is required'}.")
    return value


def each(data: object, name: str, place: str = "") -> Iterator[tuple[Any, str]]:
    """The items of a list that may be left out, each with its place."""
    for index, item in enumerate(need(data, name, list | None, place) or ()):
        yield item, f"{place}{name}[{index}]."


def text_in(data: object, name: str, place: str = "") -> str:
    """A field that is text or a list of parts. A part that is not text is only named."""
    content = need(data, name, str | list | None, place)
    if not isinstance(content, list):
        return content or ""
    return "\n".join(text_of_part(part, at) for part, at in each(data, name, place))


def text_of_part(part: object, place: str) -> str:
    text: str | None = need(part, "text", str | None, place)
    return f"[{need(part, 'type', str, place)}]" if text is None else text


def definition(tool: object, schema_name: str, place: str, custom: bool = False) -> Json:
    """A tool in the Chat Completions shape, from a format that has its fields side by side.

    OpenAI's `custom` tool takes free text, which becomes its one argument, `input`.
    """
    function = {
        "name": need(tool, "name", str, place),
        "description": need(tool, "description", str | None, place) or "",
        "parameters": need(tool, schema_name, dict | None, place) or (FREE_TEXT if custom else {}),
    }
    return {"type": "function", "function": function}


def add_said(messages: list[Message], text: str, thought: str, *calls: ToolCall) -> None:
    """Add a part of a reply. Parts in a row are one message."""
    if messages and isinstance(last := messages[-1], AssistantMessage):
        messages.pop()
        text, thought = last.content + text, last.reasoning_content + thought
        calls = last.tool_calls + calls
    messages.append(AssistantMessage(text, calls, thought))
