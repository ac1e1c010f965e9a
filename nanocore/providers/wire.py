"""The JSON of Chat Completions: writing a request, and reading fields that may not be there."""

import json
from dataclasses import replace
from typing import TypeVar

from nanocore.messages import AssistantMessage, Json, Message, ToolCall, to_dict
from nanocore.providers.base import LLMRequest

T = TypeVar("T", str, int, list[object], Json)


def encode_request(request: LLMRequest, stream: bool, extra_body: Json) -> bytes:
    messages = [to_dict(_sendable(message)) for message in request.messages]
    body = extra_body | {"model": request.model, "messages": messages}
    if request.tools:
        body["tools"] = request.tools
    if stream:
        body |= {"stream": True, "stream_options": {"include_usage": True}}
    return mend(json.dumps(body, ensure_ascii=False)).encode("utf-8")


def decode(body: str | bytes) -> Json:
    """The JSON object in a body, or an empty one if it holds none."""
    try:
        data = json.loads(body)
    except (ValueError, RecursionError):
        return {}
    return data if isinstance(data, dict) else {}


def pick(data: object, name: str, kind: type[T]) -> T:
    """A field of an object. Servers leave fields out or make them null: both give `kind()`."""
    value = data.get(name) if isinstance(data, dict) else None
    return value if isinstance(value, kind) else kind()


def mend(text: str) -> str:
    """Join the two halves of an emoji, and replace a lone half, which UTF-8 cannot carry."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def _sendable(message: Message) -> Message:
    if isinstance(message, AssistantMessage):
        return replace(message, tool_calls=tuple(map(_sendable_call, message.tool_calls)))
    return message


def _sendable_call(call: ToolCall) -> ToolCall:
    """Servers parse the calls in the history, so one broken call would fail every later request.

    The session keeps what the model wrote, and the call's result says what was wrong with it.
    """
    try:
        json.dumps(call.arguments, allow_nan=False)  # Python reads NaN, but it is no JSON.
        arguments = call.arguments if isinstance(call.arguments, dict) else {}
    except ValueError:
        arguments = {}
    return ToolCall(call.id, call.name or "unnamed", arguments)
