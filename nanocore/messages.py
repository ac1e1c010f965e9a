"""The four kinds of message in a conversation, and their Chat Completions shape."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

Json = dict[str, Any]

CHARS_PER_TOKEN = 4
TOKENS_PER_MESSAGE = 4  # What a chat template adds around the text.

_to_json = json.JSONEncoder(ensure_ascii=False).encode


@dataclass(frozen=True)
class ToolCall:
    """The model's request to run one tool. Its result will carry the same `id`."""

    id: str
    name: str
    arguments: Json | str  # A string is what the model wrote, when that was no JSON object.
    extra: Json = field(default_factory=dict, repr=False, hash=False)  # As on AssistantMessage.

    @classmethod
    def parse(cls, id: str, name: str, arguments: Json | str, extra: Json | None = None) -> Self:
        """Decode the arguments if they can be decoded. Models do write broken JSON."""
        if isinstance(arguments, str):
            with suppress(ValueError, RecursionError):
                decoded = json.loads(arguments.strip() or "{}")
                arguments = decoded if isinstance(decoded, dict) else arguments
        return cls(id, name, arguments, extra or {})

    @property
    def arguments_text(self) -> str:
        if isinstance(self.arguments, str):
            return self.arguments
        return _to_json(self.arguments)


@dataclass(frozen=True)
class SystemMessage:
    role: ClassVar[str] = "system"
    content: str


@dataclass(frozen=True)
class UserMessage:
    role: ClassVar[str] = "user"
    content: str


@dataclass(frozen=True)
class AssistantMessage:
    role: ClassVar[str] = "assistant"
    content: str
    tool_calls: tuple[ToolCall, ...] = ()
    reasoning_content: str = ""
    # Fields that mean nothing to us, such as a signature. The server may want them back.
    extra: Json = field(default_factory=dict, repr=False, hash=False)


@dataclass(frozen=True)
class ToolMessage:
    role: ClassVar[str] = "tool"
    content: str
    tool_call_id: str
    name: str


Message = SystemMessage | UserMessage | AssistantMessage | ToolMessage


def to_dict(message: Message) -> Json:
    """The message as it goes to a provider and into a session file."""
    data: Json = {"role": message.role, "content": message.content}
    if isinstance(message, ToolMessage):
        data |= {"tool_call_id": message.tool_call_id, "name": message.name}
    if isinstance(message, AssistantMessage):
        if message.tool_calls:
            data["tool_calls"] = [_call_to_dict(call) for call in message.tool_calls]
        if message.reasoning_content:
            data["reasoning_content"] = message.reasoning_content
        if message.extra:
            data["extra"] = message.extra
    return data


def from_dict(data: Mapping[str, Any]) -> Message:
    """The reverse of `to_dict`. Raises ValueError for anything that is no message."""
    content = _text(data.get("content"))
    match data:
        case {"role": "system"}:
            return SystemMessage(content)
        case {"role": "user"}:
            return UserMessage(content)
        case {"role": "assistant"} if isinstance(calls := data.get("tool_calls") or [], list):
            reasoning = _text(data.get("reasoning_content"))
            parsed = tuple(map(_call_from_dict, calls))
            return AssistantMessage(content, parsed, reasoning, _extra(data))
        case {"role": "tool", "tool_call_id": str(call_id)}:
            return ToolMessage(content, call_id, _text(data.get("name")))
    raise ValueError("not a message")


def append_message(messages: list[Message], message: Message) -> None:
    """Two of the user's in a row become one, as many models need roles to alternate."""
    if isinstance(message, UserMessage) and messages and isinstance(messages[-1], UserMessage):
        message = UserMessage(f"{messages.pop().content}\n\n{message.content}")
    messages.append(message)


def estimate_tokens(messages: Iterable[Message]) -> int:
    """Guess a size at four characters a token. Good enough for a budget, but not for a bill."""
    return sum(TOKENS_PER_MESSAGE + _chars(message) // CHARS_PER_TOKEN for message in messages)


def _chars(message: Message) -> int:
    if not isinstance(message, AssistantMessage):
        return len(message.content)
    calls = sum(len(call.name) + len(call.arguments_text) for call in message.tool_calls)
    return len(message.content) + len(message.reasoning_content) + calls


def _call_to_dict(call: ToolCall) -> Json:
    function = {"name": call.name, "arguments": call.arguments_text}
    extra = {"extra": call.extra} if call.extra else {}
    return {"id": call.id, "type": "function", "function": function, **extra}


def _call_from_dict(data: object) -> ToolCall:
    match data:
        case {"id": str(id), "function": {"name": str(name), "arguments": str() | dict() as text}}:
            return ToolCall.parse(id, name, text, _extra(data))
    raise ValueError("a tool call lacks its id, name or arguments")


def _extra(data: object) -> Json:
    extra = data.get("extra") if isinstance(data, Mapping) else None
    return extra if isinstance(extra, dict) else {}


def _text(content: object) -> str:
    match content:
        case str():
            return content
        case None:
            return ""
        case list() if all(isinstance(part, dict) for part in content):
            # nanobot stores a message that had attachments as a list of parts.
            return "\n".join(str(part["text"]) for part in content if "text" in part)
    raise ValueError("the content is not text")
