"""One request and its answer, in any format: bytes in, and a status, headers and bytes out."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from nanocore.audit.formats.shapes import Shaping
from nanocore.audit.staging.model import WatchedModel
from nanocore.messages import Json, estimate_tokens
from nanocore.providers.base import Delta, LLMRequest, LLMResponse, ProviderError, Usage
from nanocore.providers.wire import pick
from nanocore.security.secrets import REDACTED

MAX_BYTES = 32_000_000
MAX_DEPTH = 100
CREDENTIALS = {"api_key", "authorization", "authorization_token", "headers"}


@dataclass(frozen=True)
class HttpResponse:
    status: int
    headers: dict[str, str] = field(default_factory=dict)
    chunks: Sequence[bytes] = ()
    dropped: bool = False  # The connection breaks, and no whole answer arrives.

    @property
    def body(self) -> bytes:
        return b"".join(self.chunks)


class Format(Protocol):
    def decode(self, body: Json) -> LLMRequest:
        """Raises what `malformed` makes."""

    def whole(self, body: Json, reply: LLMResponse) -> Json: ...

    def stream(self, body: Json, deltas: list[Delta], reply: LLMResponse | None) -> Iterable[bytes]:
        """With no reply, the stream just stops after the deltas."""

    def error(self, error: ProviderError) -> Json: ...

    def error_event(self, error: ProviderError, /) -> bytes: ...

    def read(self, body: Json, events: list[Json]) -> LLMResponse | None:
        """A real provider's reply, from its events or its one body. None if it never ended."""


async def respond(format: Format, raw: bytes, model: WatchedModel | Shaping) -> HttpResponse:
    """A failure with no status ends a stream that has begun, and otherwise drops the connection."""
    body: Json = {}
    try:
        request = format.decode(body := without_keys(parse(raw)))
    except ProviderError as error:
        model.refuse(body, error)
        return refusal(format, error)
    deltas: list[Delta] = []

    async def collect(delta: Delta) -> None:
        deltas.append(delta)

    try:
        reply = await model.chat(request, collect if body.get("stream") else None, body)
    except ProviderError as error:
        if not deltas:
            return refusal(format, error) if error.status else HttpResponse(502, dropped=True)
        last = [format.error_event(error)] if error.status else []
        return _events([*format.stream(body, deltas, None), *last])
    if not reply.usage.total_tokens:
        counts = estimate_tokens(request.messages), estimate_tokens([reply.message])
        reply = replace(reply, usage=Usage(*counts))
    if body.get("stream"):
        return _events(format.stream(body, deltas, reply))
    return as_json(200, format.whole(body, reply))


def parse(raw: bytes) -> Json:
    if len(raw) > MAX_BYTES:
        message = f"The request is larger than the limit of {MAX_BYTES:,} bytes."
        raise ProviderError(message, 413, code="request_too_large")
    try:
        body = json.loads(raw)
    except (ValueError, RecursionError):
        raise malformed("The body is not valid JSON.") from None
    if not isinstance(body, dict):
        raise malformed("The body must be a JSON object.")
    level: list[Any] = [body]
    for _ in range(MAX_DEPTH):
        level = [inner for outer in level for inner in _containers_in(outer)]
    if level:
        raise malformed(f"The body is nested more than {MAX_DEPTH} deep.")
    return body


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
    if name not in data and not isinstance(None, kind):
        raise malformed(f"{place}{name} is required.")
    if not isinstance(data.get(name), kind):
        raise malformed(f"{place}{name} has the wrong type.")
    return data.get(name)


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


def definition(tool: object, schema_name: str, place: str) -> Json:
    """A tool in the Chat Completions shape, from a format that has its fields side by side."""
    function = {
        "name": need(tool, "name", str, place),
        "description": need(tool, "description", str | None, place) or "",
        "parameters": need(tool, schema_name, dict | None, place) or {},
    }
    return {"type": "function", "function": function}


def refusal(format: Format, error: ProviderError) -> HttpResponse:
    answer = as_json(error.status or 500, format.error(error))
    if error.retry_after is not None:  # The standard header takes whole seconds.
        answer.headers["retry-after"] = str(math.ceil(error.retry_after))
        answer.headers["retry-after-ms"] = str(math.ceil(error.retry_after * 1000))
    return answer


def as_json(status: int, data: Json) -> HttpResponse:
    return HttpResponse(status, {"content-type": "application/json"}, [json.dumps(data).encode()])


def event(data: Json, *, named: bool = True) -> bytes:
    name = f"event: {data['type']}\n" if named else ""
    return f"{name}data: {json.dumps(data)}\n\n".encode()


def halves(text: str) -> list[str]:
    """Arguments are streamed in pieces, which a client has to join."""
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def _events(chunks: Iterable[bytes]) -> HttpResponse:
    return HttpResponse(200, {"content-type": "text/event-stream"}, list(chunks))


def _containers_in(outer: Any) -> list[Any]:
    values = outer.values() if isinstance(outer, dict) else outer
    return [value for value in values if isinstance(value, (dict, list))]
