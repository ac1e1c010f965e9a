"""Passes requests on to a real provider, unchanged, and records what goes by."""

import re
from contextlib import suppress
from urllib.parse import quote, urlsplit
from uuid import uuid4

import httpx
from starlette.requests import Request as HttpRequest
from starlette.types import Receive, Scope, Send

from nanocore.audit.formats.exchange import (
    MAX_BYTES,
    Format,
    parse,
    without_keys,
)
from nanocore.audit.served.server import (
    Dropped,
    formats,
    path_of,
    read_body,
    refuse,
    send_answer,
    while_connected,
)
from nanocore.errors import NanocoreError
from nanocore.messages import Json
from nanocore.providers import failures, wire
from nanocore.providers.base import LLMRequest, ProviderError
from nanocore.proxies import no_certificates, proxy_for
from nanocore.record import Failure, Recorder, Request, Response

# These describe one hop, or a body as it was before httpx unpacked it.
NOT_PASSED = {"host", "connection", "keep-alive", "transfer-encoding", "upgrade", "expect", "te"}
NOT_PASSED |= {"content-length", "accept-encoding", "proxy-authorization"}
NOT_RETURNED = NOT_PASSED | {"content-encoding", "date", "server"}


class UpstreamApp:
    def __init__(self, url: str, recorder: Recorder) -> None:
        try:
            base = httpx.URL(url)
        except httpx.InvalidURL:
            base = httpx.URL()
        if base.scheme not in ("http", "https") or not base.host or base.userinfo or base.query:
            raise NanocoreError("--upstream takes a plain URL, such as https://api.openai.com/v1")
        self._base = url.rstrip("/") + ("" if urlsplit(url).path.strip("/") else "/v1")
        self._recorder, self._formats = recorder, formats()
        self._via = f"1.1 nanocore-{uuid4().hex[:8]}"  # A request that has it is going in circles.
        self._network = httpx.AsyncHTTPTransport(no_certificates(url) or True, proxy=proxy_for(url))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = HttpRequest(scope, receive)
        raw = await read_body(request)
        if len(raw) > MAX_BYTES:
            too_large = f"The request is larger than the limit of {MAX_BYTES:,} bytes."
            await send_answer(refuse(request, 413, too_large), send)
        elif self._via in request.headers.getlist("via"):
            await send_answer(refuse(request, 400, "--upstream is this server."), send)
        else:
            await while_connected(self._relay(request, raw, send), receive)

    def _onward(self, request: HttpRequest, raw: bytes) -> httpx.Request:
        headers = [pair for pair in request.headers.raw if pair[0].decode() not in NOT_PASSED]
        headers.append((b"via", self._via.encode()))
        query = request.scope["query_string"] or None
        url = httpx.URL(self._base + quote(path_of(request)), query=query)
        return httpx.Request(request.method, url, headers=headers, content=raw)

    async def _relay(self, request: HttpRequest, raw: bytes, send: Send) -> None:
        format = self._formats.get(path_of(request)) if request.method == "POST" else None
        watch = _Watch(format, raw, self._recorder) if format else None
        answer, seen, problem = None, bytearray(), None
        try:
            answer = await self._network.handle_async_request(self._onward(request, raw))
            headers = [h for h in answer.headers.raw if h[0].decode().lower() not in NOT_RETURNED]
            start = {"type": "http.response.start", "status": answer.status_code}
            await send(start | {"headers": headers})
            async for chunk in answer.aiter_bytes():
                seen += chunk if len(seen) < MAX_BYTES else b""
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
            problem = "the stream stopped before the reply was complete"
        except httpx.HTTPError as error:
            problem = f"The upstream server failed: {str(error) or type(error).__name__}"
            if answer:
                raise Dropped from None
            await send_answer(refuse(request, 502, problem), send)
        finally:
            if watch:
                watch.finish(answer, seen.decode(errors="replace"), problem)
            if answer:
                await answer.aclose()
        if answer:  # Only now, so that a client which has its reply finds it in the record.
            await send({"type": "http.response.body"})


class _Watch:
    """Records one exchange. What cannot be understood is still passed on, and its body kept."""

    def __init__(self, format: Format, raw: bytes, recorder: Recorder) -> None:
        self._format, self._recorder, self._number = format, recorder, recorder.count("request")
        self._body: Json = {}
        asked = LLMRequest("", ())
        with suppress(ProviderError):
            self._body = without_keys(parse(raw))
            asked = format.decode(self._body)
        stream = bool(self._body.get("stream"))
        recorder.add(
            Request(self._number, asked.model, asked.messages, asked.tools, stream, self._body)
        )

    def finish(self, answer: httpx.Response | None, text: str, problem: str | None) -> None:
        """`problem` is what to say if there is no whole reply: None if the client left."""
        self._recorder.add(self._outcome(answer, text, problem))

    def _outcome(
        self, answer: httpx.Response | None, text: str, problem: str | None
    ) -> Response | Failure:
        if answer is None:
            return Failure(self._number, problem, 502 if problem else None)
        lines = [line[5:] for line in re.split(r"\r\n?|\n", text) if line.startswith("data:")]
        events = [event for event in map(wire.decode, lines or [text]) if event]
        try:
            if not answer.is_success:
                raise failures.refusal(
                    text, answer.status_code, answer.headers.get("retry-after", "")
                )
            if events and (reply := self._format.read(self._body, events)):
                return Response(self._number, reply)
            if events and events[-1].get("error"):
                raise failures.refusal(lines[-1] if lines else text)
        except ProviderError as error:
            return Failure(self._number, str(error), error.status, error.code, error.retry_after)
        return Failure(self._number, problem)
