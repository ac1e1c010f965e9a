"""Anthropic's Messages: /v1/messages."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from uuid import uuid4

from pydantic_core import from_json

from nanocore.audit.formats.exchange import (
    definition,
    each,
    event,
    halves,
    malformed,
    need,
    text_in,
    text_of_part,
)
from nanocore.messages import (
    AssistantMessage,
    Json,
    Message,
    SystemMessage,
    ToolCall,
    ToolMessage,
    UserMessage,
)
from nanocore.providers.base import Delta, LLMRequest, LLMResponse, ProviderError, Usage
from nanocore.providers.wire import pick

STOP_REASONS = {
    "stop": "end_turn",
    "tool_calls": "tool_use",
    "length": "max_tokens",
    "content_filter": "refusal",
}
ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}
SIGNATURE = "unsigned"


def decode(body: Json) -> LLMRequest:
    model, system = need(body, "model", str), text_in(body, "system")
    need(body, "max_tokens", int)
    if not need(body, "messages", list):
        raise malformed("messages must not be empty.")
    messages: list[Message] = [SystemMessage(system)] if system else []
    for message, at in each(body, "messages"):
        _add(messages, message, at)
    tools = tuple(definition(tool, "input_schema", at) for tool, at in each(body, "tools"))
    forbidden = pick(body.get("tool_choice"), "type", str) == "none"
    return LLMRequest(model, tuple(messages), () if forbidden else tools)


def whole(body: Json, reply: LLMResponse) -> Json:
    blocks: list[Json] = []
    if reply.reasoning_content:
        blocks += [
            {"type": "thinking", "thinking": reply.reasoning_content, "signature": SIGNATURE}
        ]
    if reply.content:
        blocks += [{"type": "text", "text": reply.content}]
    for call in reply.tool_calls:
        blocks += [{"type": "tool_use", "id": call.id, "name": call.name, "input": _input(call)}]
    return {
        "id": f"msg_{uuid4().hex}",
        "type": "message",
        "role": "assistant",
        "model": body["model"],
        "content": blocks,
        "stop_reason": STOP_REASONS.get(reply.finish_reason, reply.finish_reason),
        "stop_sequence": None,
        "usage": {
            "input_tokens": reply.usage.prompt_tokens - reply.usage.cached_tokens,
            "cache_read_input_tokens": reply.usage.cached_tokens,
            "cache_creation_input_tokens": 0,
            "output_tokens": reply.usage.completion_tokens,
        },
    }


def stream(body: Json, deltas: list[Delta], reply: LLMResponse | None) -> Iterator[bytes]:
    message = whole(body, reply or LLMResponse())
    begun = {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 0}}
    yield event({"type": "message_start", "message": message | begun})
    blocks = list(_blocks(deltas, reply.tool_calls if reply else ()))
    for index, (block, pieces) in enumerate(blocks):
        yield event({"type": "content_block_start", "index": index, "content_block": block})
        for piece in pieces:
            yield event({"type": "content_block_delta", "index": index, "delta": piece})
        if reply or index < len(blocks) - 1:
            yield event({"type": "content_block_stop", "index": index})
    if reply:
        ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
        yield event({"type": "message_delta", "delta": ending, "usage": message["usage"]})
        yield event({"type": "message_stop"})


def error(error: ProviderError) -> Json:
    status, message = error.status or 500, str(error)
    kind = ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
    if error.code == "context_length_exceeded":  # This format has no codes: clients go by words.
        sizes = re.findall(r"(\d+) tokens", message)
        detail = f"{sizes[1]} tokens > {sizes[0]} maximum" if len(sizes) == 2 else message
        message = f"prompt is too long: {detail}"
    return {"type": "error", "error": {"type": kind, "message": message}}


def error_event(failure: ProviderError, /) -> bytes:
    return event(error(failure))


def read(body: Json, events: list[Json]) -> LLMResponse | None:
    message = pick(events[0], "message", dict) or events[0]
    blocks = dict(enumerate(pick(message, "content", list)))
    usage, stop = pick(message, "usage", dict), pick(message, "stop_reason", str)
    streamed = defaultdict[tuple[int, str], str](str)
    for one in events[1:]:
        index, delta = pick(one, "index", int), pick(one, "delta", dict)
        blocks |= {index: one["content_block"]} if "content_block" in one else {}
        for name in "text", "thinking", "partial_json":
            streamed[index, name] += pick(delta, name, str)
        usage |= {name: value for name, value in pick(one, "usage", dict).items() if value}
        stop = pick(delta, "stop_reason", str) or stop
    text, thinking = (
        "".join(pick(block, name, str) + streamed[index, name] for index, block in blocks.items())
        for name in ("text", "thinking")
    )
    calls = tuple(
        ToolCall.parse(id, name, streamed[index, "partial_json"] or pick(block, "input", dict))
        for index, block in blocks.items()
        if pick(block, "type", str) == "tool_use"
        for id, name in [(pick(block, "id", str), pick(block, "name", str))]
    )
    names = "input", "cache_creation_input", "cache_read_input", "output"
    new, written, cached, output = (pick(usage, f"{name}_tokens", int) for name in names)
    ending = next((ours for ours, theirs in STOP_REASONS.items() if theirs == stop), "stop")
    counts = Usage(new + written + cached, output, cached)
    return LLMResponse(text, calls, thinking, ending, counts) if stop else None


def _add(messages: list[Message], data: object, at: str) -> None:
    role, content = need(data, "role", str, at), need(data, "content", str | list, at)
    if role not in ("user", "assistant"):
        raise malformed(f"{at}role must be user or assistant.")
    blocks = [({"type": "text", "text": content}, at)] if isinstance(content, str) else None
    texts, calls = list[str](), list[ToolCall]()
    for block, place in blocks or each(data, "content", at):
        match need(block, "type", str, place):
            case "tool_use" if role == "assistant":
                id, name = need(block, "id", str, place), need(block, "name", str, place)
                calls.append(ToolCall(id, name, need(block, "input", dict, place)))
            case "tool_result" if role == "user":
                if texts:
                    raise malformed(f"{place}type: a tool_result must come before any text.")
                id = need(block, "tool_use_id", str, place)
                messages.append(ToolMessage(text_in(block, "content", place), id, ""))
            case "thinking" | "redacted_thinking":
                pass
            case _:
                texts.append(text_of_part(block, place))
    text = "\n".join(texts)
    if role == "user":
        messages += [UserMessage(text)] if texts or not content else []
    elif messages and isinstance(last := messages[-1], AssistantMessage):  # They count as one.
        calls = [*last.tool_calls, *calls]
        messages[-1] = replace(last, content=last.content + text, tool_calls=tuple(calls))
    else:
        messages.append(AssistantMessage(text, tuple(calls)))


def _input(call: ToolCall) -> object:
    """Here arguments are always an object. Of a call that was cut, it has what had been written."""
    try:
        written = from_json(call.arguments_text, allow_partial=True)
    except ValueError:
        return {}
    return written if isinstance(written, dict) else {}


def _blocks(deltas: list[Delta], calls: tuple[ToolCall, ...]) -> Iterator[tuple[Json, list[Json]]]:
    thoughts = [delta.content for delta in deltas if delta.kind == "reasoning"]
    if thoughts:
        pieces = [{"type": "thinking_delta", "thinking": thought} for thought in thoughts]
        pieces += [{"type": "signature_delta", "signature": SIGNATURE}]
        yield {"type": "thinking", "thinking": "", "signature": ""}, pieces
    if pieces := [{"type": "text_delta", "text": d.content} for d in deltas if d.kind == "text"]:
        yield {"type": "text", "text": ""}, pieces
    for call in calls:
        parts = halves(call.arguments_text)
        pieces = [{"type": "input_json_delta", "partial_json": part} for part in parts]
        yield {"type": "tool_use", "id": call.id, "name": call.name, "input": {}}, pieces
