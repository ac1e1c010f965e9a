"""Builds one response from what the server sends: a whole body, or the events of a stream."""

import codecs
import io
import json
from collections.abc import Iterable

from nanocore.messages import Json, ToolCall
from nanocore.providers.base import Delta, Kind, LLMResponse, ProviderError, Usage
from nanocore.providers.causes import find_cause
from nanocore.providers.content import TagSplitter, read_content
from nanocore.providers.failures import TRY_LATER, no_completion, not_understood, refusal, stopped
from nanocore.providers.fragments import Fragment, MergeFragments
from nanocore.providers.wire import REASONING_FIELD, T, decode, join, mend, pick

# Servers' words for why a reply ended, under ours. Any other may mean that it is not whole.
FINISH_REASONS = {
    "stop": ("stop", "end_turn", "stop_sequence", "eos", "eos_token", "end", "complete"),
    "tool_calls": ("tool_calls", "tool_call", "tool_use", "function_call"),
    "length": ("length", "max_tokens", "model_length", "model_context_window_exceeded"),
}

# A message's fields that we read, then those that no server takes back. The rest are its extras.
READ = {"role", "content", "refusal", "reasoning", "reasoning_content", "tool_calls"}
NOT_KEPT = {"function_call", "annotations", "channel", "executed_tools", "index", "token_id"}


class Assembly:
    """One reply in the making. Each method returns the deltas that can be shown now."""

    def __init__(self, merge: MergeFragments) -> None:
        self.done = False  # The server has said that nothing more will come.
        self._merge = merge
        self._text, self._reasoning = _Text("text"), _Text("reasoning")
        self._tags = TagSplitter()
        self._extra: Json = {}
        self._calls: list[ToolCall] = []
        self._fragments: list[Fragment] = []
        self._finish_reason = ""
        self._usage = Usage()

    @property
    def size(self) -> int:
        """Grows whenever the model has written something."""
        return self._text.tell() + self._reasoning.tell() + len(self._fragments)

    def add_body(self, body: str) -> list[Delta]:
        """Take a reply that was not streamed."""
        data = _parse(body)
        if not pick(_choice(data), "message", dict):
            raise no_completion(body)
        deltas, calls = self._add(data, "message")
        self._calls = [ToolCall.parse(c.id, c.name, c.arguments, c.extra) for c in calls]
        self.done = True
        return deltas

    def add_event(self, event: str) -> list[Delta]:
        """Take the data of one event of a stream."""
        self.done = self.done or event.strip() == "[DONE]"
        if self.done or event.strip() in ("", "{}"):
            return []
        data = _parse(event)
        # Words that are anywhere but in a delta would be lost.
        holder = _choice(data) or data
        stray = ("message", "content", "text", "response", "detail")
        if (holder is data or "delta" not in holder) and any(map(holder.get, (*stray, "delta"))):
            raise not_understood("chunk", data)
        deltas, fragments = self._add(data, "delta")
        self._fragments += fragments
        return deltas

    def finish(self) -> tuple[list[Delta], LLMResponse]:
        """Return the last deltas and the response. Half an answer is no answer, so that raises."""
        if not (self._finish_reason or self.done):
            raise ProviderError(f"the stream stopped before the reply was complete. {TRY_LATER}")
        deltas = self._route(self._tags.finish())
        deltas += self._reasoning.add("", final=True) + self._text.add("", final=True)
        calls = self._merge(self._fragments) if self._fragments else self._calls
        return deltas, LLMResponse(
            self._text.getvalue(),
            tuple(ToolCall.parse(c.id, c.name, mend(c.arguments_text), c.extra) for c in calls),
            self._reasoning.getvalue(),
            _finish_reason(self._finish_reason or ("tool_calls" if calls else "stop")),
            self._usage,
            self._extra,
        )

    def _add(self, data: Json, part: str) -> tuple[list[Delta], list[Fragment]]:
        choice = _choice(data)
        self._finish_reason = pick(choice, "finish_reason", str) or self._finish_reason
        # A router says "stop" for a broken call, and gives the model's own reason beside it.
        native = pick(choice, "native_finish_reason", str)
        if native and find_cause(200, None, native) == "bad_call":
            self._finish_reason = native
        if usage := pick(data, "usage", dict):
            self._usage = _usage(usage)  # A running total: the last one counts, not their sum.
        message = _field(choice, part, dict)
        if message.get("audio") or message.get("images"):
            raise not_understood("message", message)
        join(self._extra, _rest(message, *READ, *NOT_KEPT))
        calls = _field(message, "tool_calls", list)
        if old_style := message.get("function_call"):
            calls = calls or [{"function": old_style}]
        return self._add_words(message), [_fragment(call) for call in calls]

    def _add_words(self, message: Json) -> list[Delta]:
        name = "reasoning_content" if message.get("reasoning_content") else "reasoning"
        deltas = self._route(read_content(message.get(name), "reasoning"), came_in=name)
        for piece in read_content([message.get("content"), message.get("refusal")]):
            pieces = self._tags.feed(piece.content) if piece.kind == "text" else [piece]
            deltas += self._route(pieces)
        return deltas

    def _route(self, pieces: Iterable[Delta], came_in: str = "") -> list[Delta]:
        deltas = []
        for piece in pieces:
            if piece.kind == "reasoning" and piece.content and came_in != "reasoning_content":
                self._extra.setdefault(REASONING_FIELD, came_in)
            deltas += (self._text if piece.kind == "text" else self._reasoning).add(piece.content)
        return deltas


class _Text(io.StringIO):
    """Text that comes in pieces. Half an emoji waits in the decoder for its other half."""

    def __init__(self, kind: Kind) -> None:
        super().__init__()
        self._kind = kind
        self._decoder = codecs.getincrementaldecoder("utf-16-le")("replace")

    def add(self, piece: str, *, final: bool = False) -> list[Delta]:
        text = self._decoder.decode(piece.encode("utf-16-le", "surrogatepass"), final)
        self.write(text)
        return [Delta(self._kind, text)] if text else []


def _parse(text: str) -> Json:
    data = decode(text)
    if not data:
        raise no_completion(text)
    if data.get("error") or data.get("object") == "error":
        raise refusal(text)
    if _choice(data).get("error"):
        raise refusal(json.dumps(_choice(data)))
    return data


def _field(data: object, name: str, kind: type[T]) -> T:
    """Like `pick`, for a field that we cannot do without: a value of another kind is an error."""
    if not isinstance(data, dict) or not isinstance(data.get(name) or kind(), kind):
        raise not_understood(name, data)
    return pick(data, name, kind)


def _rest(data: object, *known: str) -> Json:
    fields = data.items() if isinstance(data, dict) else ()
    return {name: value for name, value in fields if value and name not in known}


def _choice(data: Json) -> Json:
    """The first choice. The chunk with the usage has none."""
    for choice in _field(data, "choices", list):
        if not isinstance(choice, dict):
            raise no_completion(json.dumps(data))
        if not choice.get("index"):
            return choice
    return {}


def _fragment(call: object) -> Fragment:
    if _field(call, "type", str) not in ("", "function"):
        raise not_understood("tool call", call)
    function, extra = _field(call, "function", dict), _rest(call, "index", "id", "type", "function")
    if inner := _rest(function, "name", "arguments"):
        extra["function"] = inner
    arguments = function.get("arguments")
    if not isinstance(arguments, str):  # Some servers send an object instead of text.
        arguments = "" if arguments in (None, {}) else json.dumps(arguments)
    index, id, name = pick(call, "index", int), pick(call, "id", str), _field(function, "name", str)
    return Fragment(index, id, name, arguments, extra)


def _finish_reason(said: str) -> str:
    for ours, theirs in FINISH_REASONS.items():
        if said.lower() in theirs:
            return ours
    raise stopped(said)


def _usage(usage: Json) -> Usage:
    cached = pick(usage.get("prompt_tokens_details"), "cached_tokens", int)
    return Usage(
        pick(usage, "prompt_tokens", int),
        pick(usage, "completion_tokens", int),
        cached or pick(usage, "prompt_cache_hit_tokens", int) or pick(usage, "cached_tokens", int),
    )
