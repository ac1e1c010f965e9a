"""Anthropic's Messages: /v1/messages."""

import re
from collections import defaultdict
from collections.abc import Iterator
from uuid import uuid4

from pydantic_core import from_json

from nanocore.audit.formats.fields import (
    add_said,
    definition,
    each,
    malformed,
    need,
    text_in,
    text_of_part,
)
from nanocore.audit.formats.refusals import signature
from nanocore.audit.formats.sending import Event, halves, text_blocks
from nanocore.audit.staging.model import ENCRYPTED
from nanocore.messages import (
    Json,
    Message,
    SystemMessage,
    ToolCall,
    ToolMessage,
    UserMessage,
)
from nanocore.providers.assembly import FINISH_REASONS
from nanocore.providers.base import Delta, LLMRequest, LLMResponse, ProviderError, Usage
from nanocore.providers.wire import pick

NAME = "anthropic"
KEEP_ALIVE = Event({"type": "ping"})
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


def decode(body: Json) -> LLMRequest:
    model, system = need(body, "model", str), text_in(body, "system")
    if not need(body, "messages", list):
        raise malformed("messages must not be empty.")
    messages: list[Message] = [SystemMessage(system)] if system else []
    for message, at in each(body, "messages"):
        _add(messages, message, at)
    # A set of tools that Anthropic runs itself has a type and no name.
    named = (one for one in each(body, "tools") if "toolset" not in pick(one[0], "type", str))
    tools = tuple(definition(tool, "input_schema", at) for tool, at in named)
    return LLMRequest(model, tuple(messages), tools)


def whole(body: Json, reply: LLMResponse, quirks: frozenset[str]) -> Json:
    blocks: list[Json] = []
    if (thought := reply.reasoning_content) == ENCRYPTED:
        blocks += [{"type": "redacted_thinking", "data": thought}]
    elif thought:
        blocks += [{"type": "thinking", "thinking": thought, "signature": signature(thought)}]
    if reply.content or (reply.tool_calls and "null_content" in quirks):
        blocks += [{"type": "text", "text": text} for text in text_blocks(reply.content, quirks)]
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


def stream(
    body: Json, deltas: list[Delta], reply: LLMResponse | None, quirks: frozenset[str]
) -> Iterator[Event]:
    message = whole(body, reply or LLMResponse(), quirks)
    begun = {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 0}}
    yield Event({"type": "message_start", "message": message | begun})
    blocks = list(_blocks(deltas, reply.tool_calls if reply else (), quirks))
    for index, (block, pieces) in enumerate(blocks):
        yield Event({"type": "content_block_start", "index": index, "content_block": block})
        for piece in pieces:
            data = {"type": "content_block_delta", "index": index, "delta": piece}
            yield Event(data, piece.get("text", ""))
        closes = index == len(blocks) - 1 or block["type"] == "tool_use"
        if reply or not closes:
            yield Event({"type": "content_block_stop", "index": index}, closes=closes)
    if reply:
        ending = {"delta": {"stop_reason": message["stop_reason"], "stop_sequence": None}}
        yield Event({"type": "message_delta", **ending, "usage": message["usage"]}, closes=True)
        yield Event({"type": "message_stop"})


def error(error: ProviderError) -> Json:
    status, message = error.status or 500, str(error)
    kind = ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
    if error.code == "context_length_exceeded":  # This format has no codes: clients go by words.
        sizes = re.findall(r"(\d+) tokens", message)
        detail = f"{sizes[1]} tokens > {sizes[0]} maximum" if len(sizes) == 2 else message
        message = f"prompt is too long: {detail}"
    return {"type": "error", "error": {"type": kind, "message": message}}


def error_events(body: Json, failure: ProviderError, /) -> Iterator[Event]:
    yield Event(error(failure))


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
    known = {theirs: ours for ours, words in FINISH_REASONS.items() for theirs in words}
    ending = (known | {"refusal": "content_filter"}).get(stop, stop)
    counts = Usage(new + written + cached, output, cached)
    return LLMResponse(text, calls, thinking, ending, counts) if stop else None


def _add(messages: list[Message], data: object, at: str) -> None:
    role, content = need(data, "role", str, at), need(data, "content", str | list, at)
    if role not in ("user", "assistant", "system"):
        raise malformed(f"{at}role must be user, assistant or system.")
    blocks = [({"type": "text", "text": content}, at)] if isinstance(content, str) else None
    texts, calls, thought = list[str](), list[ToolCall](), ""
    for block, place in blocks or each(data, "content", at):
        match need(block, "type", str, place):
            case "tool_use" if role == "assistant":
                id, name = need(block, "id", str, place), need(block, "name", str, place)
                calls.append(ToolCall(id, name, need(block, "input", dict, place)))
            case "tool_result" if role == "user":
                messages.append(_result(block, place))
            case "redacted_thinking" if block.get("data") == ENCRYPTED:
                thought += ENCRYPTED
            case "thinking" | "redacted_thinking":
                thought += pick(block, "thinking", str)
            case _:
                texts.append(text_of_part(block, place))
    text = "\n".join(texts)
    if role == "assistant":
        add_said(messages, text, thought, *calls)
    elif texts or not content:
        messages.append(UserMessage(text) if role == "user" else SystemMessage(text))


def _result(block: Json, place: str) -> ToolMessage:
    """Our messages have no flag for a failure, so its text says so."""
    text = text_in(block, "content", place)
    has_failed = block.get("is_error") or block.get("status") == "failed"
    if has_failed and not text.startswith("Error: "):
        text = f"Error: {text}"
    return ToolMessage(text, need(block, "tool_use_id", str, place), "")


def _input(call: ToolCall) -> object:
    """Here arguments are always an object. Of a call that was cut, it has what had been written."""
    try:
        written = from_json(call.arguments_text, allow_partial=True)
    except ValueError:
        return {}
    return written if isinstance(written, dict) else {}


def _blocks(
    deltas: list[Delta], calls: tuple[ToolCall, ...], quirks: frozenset[str]
) -> Iterator[tuple[Json, list[Json]]]:
    thoughts = [delta.content for delta in deltas if delta.kind == "reasoning"]
    if thoughts == [ENCRYPTED]:
        yield {"type": "redacted_thinking", "data": ENCRYPTED}, []
    elif thoughts:
        pieces = [{"type": "thinking_delta", "thinking": thought} for thought in thoughts]
        pieces += [{"type": "signature_delta", "signature": signature("".join(thoughts))}]
        yield {"type": "thinking", "thinking": "", "signature": ""}, pieces
    texts = [delta.content for delta in deltas if delta.kind == "text"]
    blocks = [[text] for text in text_blocks("".join(texts), quirks)]
    if texts or (calls and "null_content" in quirks):  # It refuses that empty block in a request.
        for block in blocks if len(blocks) > 1 else [texts]:
            yield {"type": "text", "text": ""}, [{"type": "text_delta", "text": t} for t in block]
    for call in calls:
        parts = [""] if call.arguments == {} else halves(call.arguments_text)
        pieces = [{"type": "input_json_delta", "partial_json": part} for part in parts]
        yield {"type": "tool_use", "id": call.id, "name": call.name, "input": {}}, pieces
