"""Passes requests on to a real provider, unchanged, and records what goes by."""

import json
import re
from dataclasses import replace
from urllib.parse import quote, urlsplit
from uuid import uuid4

import httpx
from starlette.requests import Request as HttpRequest
from starlette.types import Receive, Scope, Send

from nanocore.audit.formats.exchange import Format, read_request
from nanocore.audit.formats.fields import MAX_BYTES, MAX_DEPTH, TOO_LARGE, is_too_deep
from nanocore.audit.formats.paths import format_at, formats, split_path
from nanocore.audit.served.server import Dropped, read_body, refuse, send_answer, while_connected
from nanocore.audit.staging.model import KeyNumbers, key_in
from nanocore.errors import NanocoreError
from nanocore.messages import Json
from nanocore.providers import failures, wire
from nanocore.providers.base import LLMResponse, ProviderError
from nanocore.providers.sse import EventSplitter
from nanocore.proxies import no_certificates, proxy_for
from nanocore.record import Failure, Recorder, Request, Response

# These describe one hop, or a body as it was before httpx unpacked it.
NOT_PASSED = {"host", "connection", "keep-alive", "transfer-encoding", "upgrade", "expect", "te"}
NOT_PASSED |= {"content-length", "accept-encoding", "proxy-authorization"}
NOT_RETURNED = NOT_PASSED | {"content-encoding", "date", "server"}
STOPPED = "the stream stopped before the reply was complete"
UNREAD = "not_recorded"


class UpstreamApp:
    def __init__(self, url: str, recorder: Recorder) -> None:
        try:
            base = httpx.URL(url)
        except httpx.InvalidURL:
            base = httpx.URL()
        if base.scheme not in ("http", "https") or not base.host or base.userinfo or base.query:
            raise NanocoreError("--upstream takes a plain URL, such as https://api.openai.com/v1")
        self._base = url.rstrip("/") + ("" if urlsplit(url).path.strip("/") else "/v1")
        self._recorder, self._formats, self._keys = recorder, formats(), KeyNumbers()
        self._via = f"1.1 nanocore-{uuid4().hex[:8]}"  # A request that has it is going in circles.
        self._network = httpx.AsyncHTTPTransport(no_certificates(url) or True, proxy=proxy_for(url))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = HttpRequest(scope, receive)
        raw = await read_body(request)
        if len(raw) > MAX_BYTES:
            await send_answer(refuse(request, 413, TOO_LARGE), send)
        elif self._via in request.headers.getlist("via"):
            await send_answer(refuse(request, 400, "--upstream is this server."), send)
        else:
            await while_connected(self._relay(request, raw, send), receive)

    def _onward(self, request: HttpRequest, raw: bytes) -> httpx.Request:
        headers = [pair for pair in request.headers.raw if pair[0].decode() not in NOT_PASSED]
        headers.append((b"via", self._via.encode()))
        query = request.scope["query_string"] or None
        path = re.sub(r"^(/+v1)*/*", "/", request.scope["path"]).rstrip("/")
        url = httpx.URL(self._base + quote(path), query=query)
        return httpx.Request(request.method, url, headers=headers, content=raw)

    async def _relay(self, request: HttpRequest, raw: bytes, send: Send) -> None:
        path = request.scope["path"]
        format = format_at(path, self._formats) if request.method == "POST" else None
        key = self._keys.number(key_in(request.headers))
        watch = _Watch(format, raw, split_path(path)[1], self._recorder, key) if format else None
        answer, seen, problem = None, bytearray(), None
        try:
            answer = await self._network.handle_async_request(self._onward(request, raw))
            headers = [h for h in answer.headers.raw if h[0].decode().lower() not in NOT_RETURNED]
            start = {"type": "http.response.start", "status": answer.status_code}
            await send(start | {"headers": headers})
            async for chunk in answer.aiter_bytes():
                seen += chunk if len(seen) <= MAX_BYTES else b""
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
            problem = STOPPED
        except httpx.HTTPError as error:
            problem = f"The upstream server failed: {str(error) or type(error).__name__}"
            if answer:
                raise Dropped from None
            await send_answer(refuse(request, 502, problem), send)
        finally:
            if watch:
                watch.finish(answer, bytes(seen), problem)
            if answer:
                await answer.aclose()
        if answer:  # Only now, so that a client which has its reply finds it in the record.
            await send({"type": "http.response.body"})


class _Watch:
    """Records one exchange. What cannot be understood is still passed on, and its body kept."""

    def __init__(
        self, format: Format, raw: bytes, deployment: str, recorder: Recorder, key: int
    ) -> None:
        self._format, self._recorder, self._number = format, recorder, recorder.count("request")
        self._body, asked, self._fault = read_request(format, raw, {}, deployment)
        self._shown = ""
        stream = bool(self._body.get("stream"))
        recorder.add(
            Request(self._number, asked.model, asked.messages, asked.tools, stream, self._body, key)
        )

    def finish(self, answer: httpx.Response | None, seen: bytes, problem: str | None) -> None:
        """`problem` is what to say if there is no whole reply: None if the client left."""
        outcome: Response | Failure = Failure(self._number, problem, 502 if problem else None)
        try:
            if answer:
                reply = self._reply(answer, seen, is_whole=problem == STOPPED)
                outcome = Response(self._number, reply) if reply else Failure(self._number, problem)
        except ProviderError as e:
            invalid = bool(answer and answer.status_code == 400 and self._fault)
            outcome = Failure(self._number, str(e), e.status, e.code, e.retry_after, "", invalid)
        if isinstance(outcome, Failure):
            outcome = replace(outcome, shown=self._shown)
        self._recorder.add(outcome)

    def _reply(self, answer: httpx.Response, seen: bytes, is_whole: bool) -> LLMResponse | None:
        if not answer.is_success:
            wait = answer.headers.get("retry-after", "")
            raise failures.refusal(seen.decode(errors="replace"), answer.status_code, wait)
        if len(seen) > MAX_BYTES:
            raise _unread(f"it is larger than {MAX_BYTES:,} bytes")
        streamed, text = EventSplitter().feed(seen), seen.decode(errors="replace")
        events = [event for event in map(wire.decode, streamed or [text]) if event]
        if any(map(is_too_deep, events)):
            raise _unread(f"it is nested more than {MAX_DEPTH} deep")
        self._shown = "".join(map(_text_in, events))
        for event in events:
            holder = wire.pick(event, "response", dict) or event
            if holder.get("error") or event.get("type") == "error":
                raise failures.refusal(json.dumps(holder))
        try:
            asked = self._body | {"stream": bool(streamed)}
            reply = self._format.read(asked, events) if events else None
        except ProviderError as error:
            if error.status == 400:  # That is said of a request. Here the answer is at fault.
                raise _unread(str(error)) from None
            if is_whole or error.status:
                raise
            return None
        if reply and any(is_too_deep({"": call.arguments}) for call in reply.tool_calls):
            raise _unread(f"a call's arguments are nested more than {MAX_DEPTH} deep")
        is_stream = streamed or "event-stream" in answer.headers.get("content-type", "")
        if is_whole and not reply and not is_stream:
            raise ProviderError(f"the answer is no reply ({failures.quote(text)})", 200)
        return reply


def _text_in(event: Json) -> str:
    """What an event of any format adds to a streamed reply's text."""
    match event:
        case {"choices": [{"delta": {"content": str(text)}}]} | {"delta": {"text": str(text)}}:
            return text
        case {"type": "response.output_text.delta", "delta": str(text)}:
            return text
    return ""


def _unread(reason: str) -> ProviderError:
    """The agent got the answer all the same. The status says that the provider did not fail."""
    message = f"the answer was passed on but not recorded, as {reason}"
    return ProviderError(message, 200, code=UNREAD)
