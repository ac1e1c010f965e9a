"""An HTTP server on loopback that no web page can use, and the model's addresses on it."""

import asyncio
import os
import re
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from urllib.parse import unquote
from uuid import uuid4

import uvicorn
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Receive, Scope, Send

from nanocore.audit.formats import anthropic, chat
from nanocore.audit.formats.exchange import refusal, respond
from nanocore.audit.formats.fields import MAX_BYTES, parse
from nanocore.audit.formats.paths import formats, split_path
from nanocore.audit.formats.sending import PING_SECONDS, HttpResponse, as_json
from nanocore.audit.formats.shapes import Shaping
from nanocore.audit.staging.model import WatchedModel, key_in
from nanocore.channels.access import is_local
from nanocore.errors import NanocoreError
from nanocore.messages import estimate_tokens
from nanocore.providers.base import ProviderError
from nanocore.security.secrets import keep_secret

HOST = "127.0.0.1"
MODEL = {
    "id": "fake",
    "object": "model",
    "created": 0,
    "owned_by": "nanocore",
    "type": "model",
    "created_at": "1970-01-01T00:00:00Z",
    "display_name": "nanocore's fake",
}


class Dropped(Exception):
    """Raised by an app to have its connection broken."""


class ModelApp:
    """Answers in each format from one model. `on_unknown` hears of requests for anything else."""

    def __init__(
        self, model: WatchedModel | Shaping, on_unknown: Callable[[str], object] = lambda _: None
    ) -> None:
        self._model, self._on_unknown, self._formats = model, on_unknown, formats()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        raw = await read_body(request)

        async def reply() -> None:
            await send_answer(await self._answer(request, raw), send)

        await while_connected(reply(), receive)

    async def _answer(self, request: Request, raw: bytes) -> HttpResponse:
        path, deployment = split_path(request.scope["path"])
        match request.method, path:
            case "POST", _ if path in self._formats:
                return await respond(
                    self._formats[path], raw, self._model, deployment, key_in(request.headers)
                )
            case "GET", "/models":
                ends = {"first_id": MODEL["id"], "last_id": MODEL["id"], "has_more": False}
                return as_json(200, {"object": "list", "data": [MODEL], **ends})
            case "GET", _ if path.startswith("/models/"):  # It answers to any name.
                return as_json(200, MODEL | {"id": path.removeprefix("/models/")})
            case "POST", "/messages/count_tokens":
                try:
                    messages = anthropic.decode(parse(raw)).messages
                except ProviderError as error:
                    return refusal(anthropic, error)
                return as_json(200, {"input_tokens": estimate_tokens(messages)})
            case "POST", "/conversations":  # Any id will do: a conversation begins when it is used.
                made = {"object": "conversation", "created_at": 0, "metadata": {}}
                return as_json(200, {"id": f"conv_{uuid4().hex}", **made})
        asked = f"{request.method} {request.scope['path'][:100]}"
        self._on_unknown(asked)
        served = ", ".join(f"POST /v1{path}" for path in self._formats)
        status = 405 if path in self._formats else 404
        return refuse(request, status, f"{asked} is not served. Use {served} or GET /v1/models.")


def mounted(model: ASGIApp, **others: ASGIApp) -> ASGIApp:
    """One address for all. The app `mcp` is at /mcp."""

    async def route(scope: Scope, receive: Receive, send: Send) -> None:
        await others.get(scope["path"].strip("/"), model)(scope, receive, send)

    return route


def keeping_keys_secret(app: ASGIApp) -> ASGIApp:
    """No header or query is recorded, but a provider's error or the agent may quote a key."""

    async def watchful(scope: Scope, receive: Receive, send: Send) -> None:
        for name, value in Request(scope).headers.items():
            if re.search("authorization|(api|access|subscription).?key|token|secret", name):
                keep_secret(value.rpartition(" ")[2])  # Without "Bearer".
        query = scope["query_string"].decode("latin-1")
        for value in re.findall(r"(?i)(?:key|token|secret|sig|signature)=([^&]+)", query):
            keep_secret(value)
            keep_secret(unquote(value))
        await app(scope, receive, send)

    return watchful


def refuse(request: Request, status: int, message: str) -> HttpResponse:
    is_anthropic = "anthropic-version" in request.headers or "/messages" in request.scope["path"]
    return refusal(anthropic if is_anthropic else chat, ProviderError(message, status))


async def read_body(request: Request) -> bytes:
    """Past the limit it reads no more, and `parse` refuses what it has."""
    raw = bytearray()
    async for chunk in request.stream():
        raw += chunk
        if len(raw) > MAX_BYTES:
            break
    return bytes(raw)


async def send_answer(answer: HttpResponse, send: Send) -> None:
    if answer.dropped:
        raise Dropped
    headers = Headers(answer.headers).raw
    try:
        await send({"type": "http.response.start", "status": answer.status, "headers": headers})
        for chunk in answer.chunks:
            await send({"type": "http.response.body", "body": chunk, "more_body": True})
        while answer.ping:
            await asyncio.sleep(PING_SECONDS)
            await send({"type": "http.response.body", "body": answer.ping, "more_body": True})
        if answer.stalls:
            await asyncio.Future()
    finally:
        answer.left()
    if answer.breaks:
        raise Dropped
    await send({"type": "http.response.body"})


async def while_connected(work: Awaitable[None], receive: Receive) -> None:
    """Do the work, unless the client stops waiting for it."""

    async def gone() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass

    working, watching = asyncio.ensure_future(work), asyncio.create_task(gone())
    watching.add_done_callback(lambda _: working.cancel())
    try:
        with suppress(asyncio.CancelledError):
            await working
    finally:
        watching.cancel()


@asynccontextmanager
async def listening(app: ASGIApp, port: int = 0) -> AsyncIterator[str]:
    """Serve for the length of the block, which is given the address. Port 0 is any free one."""
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise NanocoreError(f"Port {port}: {reason}. Choose another with --port.") from None
    server = _Server(app)
    with listener:
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield f"http://{HOST}:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            server.drop(lambda _: True)
            for task in server.server_state.tasks:
                task.cancel()
            await serving


class _Server(uvicorn.Server):
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        config = uvicorn.Config(
            self._guarded,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            timeout_keep_alive=600,  # A client may not notice that a connection was closed.
            timeout_graceful_shutdown=1,
        )
        super().__init__(config)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # Ctrl-C is the caller's business.

    def drop(self, chosen: Callable[[object], bool]) -> None:
        for connection in list(self.server_state.connections):
            if chosen(connection.transport.get_extra_info("peername")):
                connection.transport.abort()

    async def _guarded(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        from_a_page = request.headers.get("sec-fetch-site", "none") != "none"
        if from_a_page or not is_local(*map(request.headers.getlist, ("host", "origin"))):
            answer = refuse(request, 403, "Only programs on this machine are served, and no page.")
            return await send_answer(answer, send)
        try:
            await self._app(scope, receive, send)
        except (Dropped, ClientDisconnect, asyncio.CancelledError):
            self.drop(lambda client: client == scope["client"])
            await asyncio.sleep(0)  # So that uvicorn sees it gone, and owes it no answer.
