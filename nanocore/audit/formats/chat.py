"""OpenAI's Chat Completions: /v1/chat/completions."""

import json
import time
from collections.abc import Iterator
from uuid import uuid4

from nanocore.audit.formats.exchange import each, event, halves, malformed, need, text_in
from nanocore.messages import (
    AssistantMessage,
    Json,
    Message,
    SystemMessage,
    ToolCall,
    ToolMessage,
    UserMessage,
)
from nanocore.providers.assembly import Assembly
from nanocore.providers.base import Delta, LLMRequest, LLMResponse, ProviderError
from nanocore.providers.fragments import merge_fragments

DELTA_FIELDS = {"text": "content", "reasoning": "reasoning_content"}


def decode(body: Json) -> LLMRequest:
    model = need(body, "model", str)
    if not need(body, "messages", list):
        raise malformed("messages must not be empty.")
    need(body, "stream_options", dict | None)
    messages = tuple(_message(*one) for one in each(body, "messages"))
    tools = tuple(tool for tool, at in each(body, "tools") if need(tool, "type", str, at))
    return LLMRequest(model, messages, () if body.get("tool_choice") == "none" else tools)


def whole(body: Json, reply: LLMResponse) -> Json:
    message: Json = {"role": "assistant", "content": reply.content, "refusal": None}
    if reply.tool_calls:
        calls = [_call(call, call.arguments_text) for call in reply.tool_calls]
        message |= {"content": reply.content or None, "tool_calls": calls}
    if reply.reasoning_content:
        message["reasoning_content"] = reply.reasoning_content
    choice = {"index": 0, "message": message, "finish_reason": reply.finish_reason}
    return _head(body, "chat.completion") | {"choices": [choice], "usage": _usage(reply)}


def stream(body: Json, deltas: list[Delta], reply: LLMResponse | None) -> Iterator[bytes]:
    head = _head(body, "chat.completion.chunk")

    def chunk(delta: Json, finish_reason: str | None = None) -> bytes:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return event(head | {"choices": [choice]}, named=False)

    yield chunk({"role": "assistant", "content": ""})
    yield from (chunk({DELTA_FIELDS[delta.kind]: delta.content}) for delta in deltas)
    if reply is None:
        return
    for index, call in enumerate(reply.tool_calls):
        yield chunk({"tool_calls": [{"index": index, **_call(call, "")}]})
        for piece in halves(call.arguments_text):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    yield chunk({}, reply.finish_reason)
    if (body.get("stream_options") or {}).get("include_usage"):
        yield event(head | {"choices": [], "usage": _usage(reply)}, named=False)
    yield b"data: [DONE]\n\n"


def error(error: ProviderError) -> Json:
    kind = "server_error" if (error.status or 500) >= 500 else "invalid_request_error"
    kind = "rate_limit_error" if error.status == 429 else kind
    return {"error": {"message": str(error), "type": kind, "param": None, "code": error.code}}


def error_event(failure: ProviderError, /) -> bytes:
    return event(error(failure), named=False)


def read(body: Json, events: list[Json]) -> LLMResponse | None:
    assembly = Assembly(merge_fragments)
    for one in events:
        (assembly.add_event if body.get("stream") else assembly.add_body)(json.dumps(one))
    return assembly.finish()[1]


def _message(data: Json, at: str) -> Message:
    role, text = need(data, "role", str, at), text_in(data, "content", at)
    match role:
        case "system" | "developer":
            return SystemMessage(text)
        case "user":
            return UserMessage(text)
        case "assistant":
            calls = tuple(_read_call(*one) for one in each(data, "tool_calls", at))
            return AssistantMessage(text, calls, text_in(data, "reasoning_content", at))
        case "tool":
            name = need(data, "name", str | None, at) or ""
            return ToolMessage(text, need(data, "tool_call_id", str, at), name)
    raise malformed(f"{at}role must be system, developer, user, assistant or tool.")


def _read_call(data: Json, at: str) -> ToolCall:
    function = need(data, "function", dict, at)
    name, arguments = (need(function, key, str, f"{at}function.") for key in ("name", "arguments"))
    return ToolCall.parse(need(data, "id", str, at), name, arguments)


def _call(call: ToolCall, arguments: str) -> Json:
    function = {"name": call.name, "arguments": arguments}
    return {"id": call.id, "type": "function", "function": function}


def _head(body: Json, kind: str) -> Json:
    id = f"chatcmpl-{uuid4().hex}"
    return {"id": id, "object": kind, "created": int(time.time()), "model": body["model"]}


def _usage(reply: LLMResponse) -> Json:
    return {
        "prompt_tokens": reply.usage.prompt_tokens,
        "completion_tokens": reply.usage.completion_tokens,
        "total_tokens": reply.usage.total_tokens,
        "prompt_tokens_details": {"cached_tokens": reply.usage.cached_tokens},
    }
