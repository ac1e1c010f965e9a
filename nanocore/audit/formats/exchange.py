"""One request and its answer, in any format: bytes in, and a status, headers and bytes out."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Protocol

from nanocore.audit.formats import sending, shapes
from nanocore.audit.formats.fields import parse, without_keys
from nanocore.audit.formats.refusals import Asked, first_fault
from nanocore.audit.formats.sending import Event, HttpResponse
from nanocore.audit.staging.model import OpenRequest, WatchedModel, WireReply
from nanocore.messages import Json, estimate_tokens
from nanocore.providers.base import Delta, LLMRequest, LLMResponse, ProviderError, Usage
from nanocore.providers.fake import Reply, deltas_of, response_of
from nanocore.record import Response

BROKE = "the connection broke before the reply was complete"
STALLS_AT = 0.75
GATEWAY = {"content-type": "text/html", "retry-after": "Thu, 01 Jan 2015 00:00:00 GMT"}
TIDY = WireReply()


class Format(Protocol):
    NAME: str  # As the table of refusals has it.
    KEEP_ALIVE: Event

    def decode(self, body: Json) -> LLMRequest:
        """Raises what `malformed` makes. What can be read but is not allowed is for the table."""

    def whole(self, body: Json, reply: LLMResponse, quirks: frozenset[str]) -> Json: ...

    def stream(
        self, body: Json, deltas: list[Delta], reply: LLMResponse | None, quirks: frozenset[str]
    ) -> Iterable[Event]:
        """With no reply, the stream just stops after the deltas."""

    def error(self, error: ProviderError, /) -> Json: ...

    def error_events(self, body: Json, error: ProviderError, /) -> Iterable[Event]: ...

    def read(self, body: Json, events: list[Json]) -> LLMResponse | None:
        """A real provider's reply, from its events or its one body. None if it never ended."""


def read_request(
    format: Format, raw: bytes, reasoning: dict[str, set[str]], deployment: str = ""
) -> tuple[Json, LLMRequest, ProviderError | None]:
    """The body and the request, as far as they can be read, and why the provider would refuse."""
    body: Json = {}
    try:
        body = without_keys(parse(raw))
        if deployment:
            body.setdefault("model", deployment)
        request = format.decode(body)
    except ProviderError as error:
        return body, LLMRequest("", ()), error
    fault = first_fault(format.NAME, Asked(body, request, reasoning))
    return body, replace(request, tools=()) if shapes.choice(body) == "none" else request, fault


async def respond(
    format: Format,
    raw: bytes,
    model: WatchedModel | shapes.Shaping,
    deployment: str = "",
    key: str = "",
) -> HttpResponse:
    """Answer a request, and record both. On Azure the path names a `deployment`, for the model."""
    watched = model.model if isinstance(model, shapes.Shaping) else model
    body, request, fault = read_request(format, raw, watched.reasoning, deployment)
    with watched.exchange(request, bool(body.get("stream")), body, key) as exchange:
        if fault and not (watched.is_verbatim and request.messages):
            exchange.fail(fault, invalid=fault.status != 413)
            return refusal(format, fault)
        request = shapes.narrowed(request, body)
        truncates = format.NAME == "responses" and body.get("truncation") == "auto"
        scripted = await watched.ask(exchange, request, truncates)
        if isinstance(model, shapes.Shaping):
            sent = shapes.shaped(scripted, request, body, exchange.number)
        elif watched.is_verbatim:
            sent = scripted
        else:
            sent = scripted = shapes.obeying(scripted, request, body, exchange.number)
        for call in sent.tool_calls:
            is_owed = format.NAME == "anthropic" or _wire(sent).needs_reasoning
            watched.reasoning.setdefault(call.id, set()).add(sent.reasoning if is_owed else "")
        return _answer(format, exchange, scripted, sent)


def refusal(format: Format, error: ProviderError) -> HttpResponse:
    answer = sending.as_json(error.status or 500, format.error(error))
    if error.retry_after is not None:  # The standard header takes whole seconds.
        answer.headers["retry-after"] = str(math.ceil(error.retry_after))
        answer.headers["retry-after-ms"] = str(math.ceil(error.retry_after * 1000))
    return answer


def _answer(format: Format, exchange: OpenRequest, scripted: Reply, sent: Reply) -> HttpResponse:
    body = exchange.body
    wire, deltas = _wire(sent), deltas_of(sent) if body.get("stream") else []
    try:
        reply = response_of(sent)
    except ProviderError as error:
        exchange.shown = "".join(scripted.deltas or scripted.text) if deltas else ""
        exchange.fail(error)
        return _failure(format, body, deltas, error, wire.quirks)
    if not reply.usage.total_tokens:
        counts = estimate_tokens(exchange.request.messages), estimate_tokens([reply.message])
        reply = replace(reply, usage=Usage(*counts))
    share = wire.break_at
    if wire.stalls and share is None:
        share = 0 if wire.pings else STALLS_AT  # A keep-alive cannot come inside an event.
    if share is not None:
        body = body | {"store": False}  # No later request can build on a reply that never came.
    if body.get("stream"):
        events = _encoded(format, format.stream(body, deltas, reply, wire.quirks), wire.quirks)
    else:
        events = sending.as_body(format.whole(body, reply, wire.quirks), wire.quirks)
    headers = sending.STREAM if body.get("stream") else sending.WHOLE
    if share is None:
        exchange.end(Response(exchange.number, response_of(scripted)))
        return HttpResponse(200, dict(headers), sending.chunks_of(events, wire.quirks))
    closes = wire.closes and bool(body.get("stream"))  # A whole body has a length to check.
    events = sending.cut(events, share, between_events=closes)
    answer = HttpResponse(200, dict(headers), sending.chunks_of(events, wire.quirks))
    exchange.shown = "".join(event.text for event in events)
    if wire.stalls:
        ping = b": keep-alive\n\n" if body.get("stream") else b" "
        return replace(answer, stalls=True, ping=ping if wire.pings else b"", left=exchange.abandon)
    exchange.fail(ProviderError(BROKE))
    return replace(answer, breaks=not closes)


def _failure(
    format: Format, body: Json, deltas: list[Delta], error: ProviderError, quirks: frozenset[str]
) -> HttpResponse:
    """A failure with no status ends a stream that has begun, and otherwise drops the connection."""
    if error.status and "error_page" in quirks:
        return HttpResponse(error.status, dict(GATEWAY), [b"<html><h1>Bad Gateway</h1></html>"])
    is_late = format.NAME == "responses" and error.code == "context_length_exceeded"
    if not (deltas or (is_late and body.get("stream"))):
        return refusal(format, error) if error.status else HttpResponse(502, dropped=True)
    last = format.error_events(body, error) if error.status else []
    events = _encoded(format, [*format.stream(body, deltas, None, quirks), *last], quirks)
    return HttpResponse(200, dict(sending.STREAM), sending.chunks_of(events, quirks))


def _encoded(format: Format, events: Iterable[Event], quirks: frozenset[str]) -> list[Event]:
    if "comments" in quirks:
        first, *rest = events
        events = [first, *(one for event in rest for one in (format.KEEP_ALIVE, event))]
    return sending.as_stream(events, quirks)


def _wire(reply: Reply) -> WireReply:
    return reply if isinstance(reply, WireReply) else TIDY
