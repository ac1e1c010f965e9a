"""OpenAI's Chat Completions: /v1/chat/completions."""

import json
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any, cast
from uuid import uuid4
from weakref import WeakValueDictionary

from nanocore.audit.formats.fields import definition, each, malformed, need, text_in
from nanocore.audit.formats.sending import COMMENT, Event, halves, in_order
from nanocore.messages import Json, Message, ToolCall, from_dict
from nanocore.providers.assembly import FINISH_REASONS, Assembly
from nanocore.providers.base import Delta, LLMRequest, LLMResponse, ProviderError
from nanocore.providers.failures import GAVE_UP
from nanocore.providers.fragments import merge_fragments
from nanocore.providers.wire import pick

NAME = "chat"
KEEP_ALIVE = COMMENT
DELTA_FIELDS = {"text": "content", "reasoning": "reasoning_content"}
ROLES = {"developer": "system", "function": "user"}  # The second is a result, in the old style.

_decoded = WeakValueDictionary[str, Message]()


def decode(body: Json) -> LLMRequest:
    model = need(body, "model", str)
    if not need(body, "messages", list):
        raise malformed("messages must not be empty.")
    need(body, "stream_options", dict | None)
    messages = tuple(_message(*one) for one in each(body, "messages"))
    return LLMRequest(model, messages, tuple(_tool(*one) for one in each(body, "tools")))


def whole(body: Json, reply: LLMResponse, quirks: frozenset[str]) -> Json:
    nothing = None if reply.tool_calls or "null_content" in quirks else ""
    message: Json = {"role": "assistant", "content": reply.content or nothing, "refusal": None}
    if reply.tool_calls:
        message["tool_calls"] = [_whole_call(call, body) for call in reply.tool_calls]
    if reply.reasoning_content:
        message["reasoning_content"] = reply.reasoning_content
    choice = {"index": 0, "message": message, "finish_reason": reply.finish_reason}
    return _head(body, "chat.completion") | {"choices": [choice], "usage": _usage(reply)}


def stream(
    body: Json, deltas: list[Delta], reply: LLMResponse | None, quirks: frozenset[str]
) -> Iterator[Event]:
    head = _head(body, "chat.completion.chunk")
    nulls = {"content": None, "tool_calls": None} if "null_content" in quirks else {}

    def chunk(delta: Json, finish_reason: str | None = None) -> Event:
        choice = {"index": 0, "delta": nulls | delta, "finish_reason": finish_reason}
        return Event(head | {"choices": [choice]}, delta.get("content", ""), bool(finish_reason))

    def fragments(index: int, call: ToolCall) -> Iterator[Event]:
        yield chunk({"tool_calls": [{"index": index, **_call(call, "")}]})
        is_bare = call.arguments == {} and "no_arguments" in quirks
        for piece in [] if is_bare else halves(call.arguments_text):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})

    if "usage_chunk" in quirks:  # Azure begins so.
        yield Event(head | {"choices": [], "usage": None})
    yield chunk({"role": "assistant"} if nulls else {"role": "assistant", "content": ""})
    for delta in deltas:
        is_split = delta.kind == "reasoning" and "split" in quirks  # A script gives it whole.
        for piece in halves(delta.content) if is_split else [delta.content]:
            yield chunk({DELTA_FIELDS[delta.kind]: piece})
    if reply is None:
        return
    yield from in_order([fragments(*one) for one in enumerate(reply.tool_calls)], quirks)
    yield chunk({}, reply.finish_reason)
    if "late_chunk" in quirks:  # Some servers send the usage so: tensorzero/tensorzero 2078.
        yield chunk({})
    if "usage_chunk" in quirks or (body.get("stream_options") or {}).get("include_usage"):
        yield Event(head | {"choices": [], "usage": _usage(reply)})
    yield Event(b"data: [DONE]\n\n")


def error(error: ProviderError) -> Json:
    kind = "server_error" if (error.status or 500) >= 500 else "invalid_request_error"
    kind = "rate_limit_error" if error.status == 429 else kind
    return {"error": {"message": str(error), "type": kind, "param": None, "code": error.code}}


def error_events(body: Json, failure: ProviderError, /) -> Iterator[Event]:
    yield Event(error(failure))


def read(body: Json, events: list[Json]) -> LLMResponse | None:
    """The runtime's reader takes only what the runtime can use, so the rest is set aside for it."""
    assembly, unusual = Assembly(merge_fragments), ""
    for one in events:
        for choice in cast(list[Json], pick(one, "choices", list)):
            said = pick(choice, "finish_reason", str)
            if said and said.lower() not in chain(GAVE_UP, *FINISH_REASONS.values()):
                unusual, choice["finish_reason"] = said, "stop"
            calls = pick(pick(choice, "message", dict), "tool_calls", list)
            calls[:] = [_as_function(call, "tool_calls.") for call in calls]
        (assembly.add_event if body.get("stream") else assembly.add_body)(json.dumps(one))
    reply = assembly.finish()[1]
    return replace(reply, finish_reason=unusual or reply.finish_reason)


def _message(data: Json, at: str) -> Message:
    """Each request repeats the conversation, so requests share what has been decoded."""
    if (message := _decoded.get(key := repr(data))) is None:
        message = _decoded[key] = _decode_message(data, at)
    return message


def _decode_message(data: Json, at: str) -> Message:
    role, text = need(data, "role", str, at), text_in(data, "content", at)
    if role == "tool":
        need(data, "tool_call_id", str, at)
    calls = [_as_function(*one) for one in each(data, "tool_calls", at)]
    ours = {"role": ROLES.get(role, role), "content": text, "tool_calls": calls, "extra": None}
    try:
        return from_dict(data | ours)
    except ValueError:
        raise malformed(f"{at[:-1]} has an unknown role, or a call with no id or name.") from None


def _as_function(call: Any, at: str) -> Any:
    if need(call, "type", str | None, at) != "custom":
        need(need(call, "function", dict, at), "arguments", str, f"{at}function.")
        return call
    custom = need(call, "custom", dict, at)
    function = {"name": custom.get("name"), "arguments": {"input": custom.get("input")}}
    return {"id": call.get("id"), "function": function}


def _tool(tool: Json, at: str) -> Json:
    kind = need(tool, "type", str, at)
    return definition(need(tool, kind, dict, at), "parameters", f"{at}{kind}.", kind == "custom")


def _whole_call(call: ToolCall, body: Json) -> Json:
    if any(pick(t.get("custom"), "name", str) == call.name for t in body.get("tools") or ()):
        custom = {"name": call.name, "input": pick(call.arguments, "input", str)}
        return {"id": call.id, "type": "custom", "custom": custom}
    return _call(call, call.arguments_text)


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
