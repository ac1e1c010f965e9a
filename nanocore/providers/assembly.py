"""Builds one response from what the server sends: a whole body, or the events of a stream."""

import json
from typing import Literal

from nanocore.messages import Json, ToolCall
from nanocore.providers.base import Delta, LLMResponse, ProviderError, Usage
from nanocore.providers.failures import CHECK_ADDRESS, TRY_LATER, quote, refusal
from nanocore.providers.fragments import Fragment, MergeFragments
from nanocore.providers.wire import decode, mend, pick
from nanocore.security.secrets import StreamRedactor, redact

# Finish reasons by which a server says that it gave up.
GAVE_UP = ("insufficient_system_resource", "aborted", "abort", "error")


class Assembly:
    """One reply in the making. Each method returns the deltas that can be shown now."""

    def __init__(self, merge: MergeFragments) -> None:
        self.done = False  # The server has said that nothing more will come.
        self._merge = merge
        self._text, self._reasoning = _Text("text"), _Text("reasoning")
        self._calls: list[ToolCall] = []
        self._fragments: list[Fragment] = []
        self._finish_reason = ""
        self._usage = Usage()

    def add_body(self, body: str) -> list[Delta]:
        """Take a reply that was not streamed."""
        data = _parse(body)
        if not pick(_choice(data), "message", dict):
            raise _no_completion(body)
        deltas, calls = self._add(data, "message")
        self._calls = [ToolCall.parse(call.id, call.name, call.arguments) for call in calls]
        self.done = True
        return deltas

    def add_event(self, event: str) -> list[Delta]:
        """Take the data of one event of a stream."""
        self.done = self.done or event.strip() == "[DONE]"
        if self.done or event.strip() in ("", "{}"):
            return []
        deltas, fragments = self._add(_parse(event), "delta")
        self._fragments += fragments
        return deltas

    def finish(self) -> tuple[list[Delta], LLMResponse]:
        """Return the last deltas and the response. Half an answer is no answer, so that raises."""
        if self._finish_reason in GAVE_UP:
            raise ProviderError(f"the server gave up ({self._finish_reason}). {TRY_LATER}")
        if not (self._finish_reason or self.done):
            raise ProviderError(f"the stream stopped before the reply was complete. {TRY_LATER}")
        deltas = self._reasoning.flush() + self._text.flush()
        calls = self._merge(self._fragments) if self._fragments else self._calls
        return deltas, LLMResponse(
            self._text.whole,
            tuple(map(_redacted, calls)),
            self._reasoning.whole,
            redact(self._finish_reason) or ("tool_calls" if calls else "stop"),
            self._usage,
        )

    def _add(self, data: Json, part: str) -> tuple[list[Delta], list[Fragment]]:
        choice = _choice(data)
        self._finish_reason = pick(choice, "finish_reason", str) or self._finish_reason
        if usage := pick(data, "usage", dict):
            self._usage = _usage(usage)  # A running total: the last one counts, not their sum.
        message = pick(choice, part, dict)
        reasoning = pick(message, "reasoning_content", str) or pick(message, "reasoning", str)
        text = pick(message, "content", str) or pick(message, "refusal", str)
        deltas = self._reasoning.add(reasoning) + self._text.add(text)
        return deltas, [_fragment(call) for call in pick(message, "tool_calls", list)]


class _Text:
    """Text that comes in pieces. A piece's end waits if it may be half a key or half an emoji."""

    def __init__(self, kind: Literal["text", "reasoning"]) -> None:
        self._kind = kind
        self._redactor = StreamRedactor()
        self._released: list[str] = []
        self._half_emoji = ""

    @property
    def whole(self) -> str:
        return "".join(self._released)

    def add(self, piece: str) -> list[Delta]:
        text = self._half_emoji + piece
        self._half_emoji = text[-1] if "\ud800" <= text[-1:] <= "\udbff" else ""
        return self._release(self._redactor.feed(text.removesuffix(self._half_emoji)))

    def flush(self) -> list[Delta]:
        return self._release(self._redactor.finish() + self._half_emoji)

    def _release(self, text: str) -> list[Delta]:
        self._released.append(text := mend(text))
        return [Delta(self._kind, text)] if text else []


def _parse(text: str) -> Json:
    data = decode(text)
    if not data:
        raise _no_completion(text)
    if data.get("error") or data.get("object") == "error":
        raise refusal(text)
    return data


def _no_completion(text: str) -> ProviderError:
    return ProviderError(f"the answer is no chat completion ({quote(text)}). {CHECK_ADDRESS}", 200)


def _choice(data: Json) -> object:
    return next(iter(pick(data, "choices", list)), None)  # The chunk with the usage has none.


def _fragment(call: object) -> Fragment:
    function = pick(call, "function", dict)
    decoded = pick(function, "arguments", dict)  # Some servers send an object instead of text.
    arguments = json.dumps(decoded) if decoded else pick(function, "arguments", str)
    index, id, name = pick(call, "index", int), pick(call, "id", str), pick(function, "name", str)
    return Fragment(index, id, name, arguments)


def _usage(usage: Json) -> Usage:
    cached = pick(usage.get("prompt_tokens_details"), "cached_tokens", int)
    return Usage(
        pick(usage, "prompt_tokens", int),
        pick(usage, "completion_tokens", int),
        cached or pick(usage, "prompt_cache_hit_tokens", int),
    )


def _redacted(call: ToolCall) -> ToolCall:
    return ToolCall.parse(redact(call.id), redact(call.name), redact(mend(call.arguments_text)))
