"""The JSON of Chat Completions: writing a request, and reading fields that may not be there."""

import hashlib
import json
from contextlib import suppress
from typing import Any, TypeVar

from nanocore.messages import AssistantMessage, Json, Message, ToolCall, ToolMessage, to_dict
from nanocore.providers.base import LLMRequest
from nanocore.providers.servers import Server

T = TypeVar("T", str, int, list[object], Json)

# Our own note among a message's extras: the field that its reasoning came in, if not the usual.
REASONING_FIELD = "_reasoning_field"


def encode_request(request: LLMRequest, stream: bool, extra_body: Json, server: Server) -> bytes:
    messages: list[Json] = []
    for message in request.messages:
        after_tool = bool(messages) and messages[-1]["role"] == "tool"
        if after_tool and message.role == "user" and not server.user_after_tool:
            messages.append({"role": "assistant", "content": "I have the results."})
        messages.append(_sendable(message, server))
    body = extra_body | {"model": request.model, "messages": messages}
    if request.tools:
        body["tools"] = request.tools
    if stream:
        body["stream"] = True
    if stream and server.stream_options:
        body["stream_options"] = {"include_usage": True}
    return mend(json.dumps(body, ensure_ascii=False)).encode("utf-8")


def decode(body: str | bytes) -> Json:
    """The JSON object in a body, or an empty one if it holds none."""
    with suppress(ValueError, RecursionError):
        match json.loads(body):
            case dict(found) | [{"error": _} as found, *_]:  # Gemini puts an error in a list.
                return dict(found)
    return {}


def pick(data: object, name: str, kind: type[T]) -> T:
    """A field of an object. Servers leave fields out or make them null: both give `kind()`."""
    value = data.get(name) if isinstance(data, dict) else None
    return value if isinstance(value, kind) else kind()


def mend(text: str) -> str:
    """Join the two halves of an emoji, and replace a lone half, which UTF-8 cannot carry."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def join(whole: Any, piece: Any) -> Any:
    """Add the next piece of a streamed value, in place if possible. A repeat counts once."""
    match whole, piece:
        case dict(), dict():
            for name, value in piece.items():
                if name in ("text", "summary") and isinstance(whole.get(name), str):
                    whole[name] += value or ""  # In running text, a repeat is meant.
                else:
                    whole[name] = join(whole.get(name), value)
        case list(), list():
            for item in piece:
                if whole and _goes_on(whole[-1], item):
                    join(whole[-1], item)
                else:
                    whole.append(item)
        case str(), str() if whole != piece:
            return whole + piece
        case _ if piece is not None:
            return piece
    return whole


def _goes_on(last: object, item: object) -> bool:
    """A block of text in a list is streamed as many items with one index and type."""
    match last, item:
        case {"index": at, "type": kind, **rest}, {"index": next_at, "type": next_kind}:
            return (at, kind) == (next_at, next_kind) and ("text" in rest or "summary" in rest)
    return False


def _sendable(message: Message, server: Server) -> Json:
    if isinstance(message, ToolMessage):
        return to_dict(message) | {"tool_call_id": _sendable_id(message.tool_call_id, server)}
    if not isinstance(message, AssistantMessage):
        return to_dict(message)
    extra = dict(message.extra)
    came_in = extra.pop(REASONING_FIELD, "reasoning_content")
    data = extra if server.takes_extras else {}
    data |= {"role": "assistant", "content": message.content}
    if message.tool_calls:
        data["tool_calls"] = [_sendable_call(call, server) for call in message.tool_calls]
    name = came_in if server.reasoning_field is None else server.reasoning_field
    if name and (message.reasoning_content or server.needs_reasoning):
        data[name] = message.reasoning_content
    return data


def _sendable_call(call: ToolCall, server: Server) -> Json:
    """Servers parse the calls in the history, so one broken call would fail every later request.

    The session keeps what the model wrote, and the call's result says what was wrong with it.
    """
    try:
        json.dumps(call.arguments, allow_nan=False)  # Python reads NaN, but it is no JSON.
        arguments = call.arguments_text if isinstance(call.arguments, dict) else "{}"
    except ValueError:
        arguments = "{}"
    extra = call.extra if server.takes_extras else {}
    name = call.name or "unnamed"
    function = pick(extra, "function", dict) | {"name": name, "arguments": arguments}
    return extra | {"id": _sendable_id(call.id, server), "type": "function", "function": function}


def _sendable_id(id: str, server: Server) -> str:
    if server.short_ids and not (len(id) == 9 and id.isascii() and id.isalnum()):
        return hashlib.sha256(mend(id).encode()).hexdigest()[:9]
    return id
