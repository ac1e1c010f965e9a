"""The sockets: one loopback port that serves the chat page and carries a channel's frames."""

import asyncio
import errno
import logging
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from importlib.resources import files
from urllib.parse import parse_qs

from websockets.asyncio.server import Server, ServerConnection, serve
from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response

from nanocore import log
from nanocore.channels.access import check_token, is_local, is_token
from nanocore.channels.channel import Channel
from nanocore.channels.chat import Client
from nanocore.channels.frames import MAX_FRAME_BYTES
from nanocore.errors import NanocoreError
from nanocore.security.secrets import keep_secret

HOST = "127.0.0.1"
MAX_READ_BYTES = 64 * MAX_FRAME_BYTES  # Past this a frame is not even read: close code 1009.
GOODBYE_S = 1.0

PAGE = {
    "/": ("index.html", "text/html"),
    "/chat.css": ("chat.css", "text/css"),
    "/chat.js": ("chat.js", "text/javascript"),
    "/client.js": ("client.js", "text/javascript"),
}
PAGE_POLICY = "default-src 'self'; img-src data:; frame-ancestors 'none'"

# The library would log each request's path, which holds the token.
_SILENT = logging.Logger(__name__, logging.CRITICAL)


class WebSocketGateway:
    def __init__(self, channel: Channel, token: str) -> None:
        self._channel = channel
        self._token = check_token(token)
        self._connections: set[ServerConnection] = set()
        keep_secret(token)

    async def run(self, port: int, on_ready: Callable[[int], object]) -> None:
        """Serve until cancelled. Port 0 means any free one; `on_ready` is told which."""
        server = await self._listen(port)
        try:
            port = server.sockets[0].getsockname()[1]
            log.info("nanocore.gateway.started", f"Listening on {HOST}:{port}", port=port)
            on_ready(port)
            await self._channel.run()
        finally:
            server.close()
            with suppress(TimeoutError):
                await asyncio.wait_for(server.wait_closed(), GOODBYE_S)
            for connection in self._connections:
                connection.transport.abort()

    async def _listen(self, port: int) -> Server:
        try:
            return await serve(
                self._talk,
                HOST,
                port,
                process_request=self._admit,
                max_size=MAX_READ_BYTES,
                compression=None,  # It costs memory for each connection, and loopback is fast.
                logger=_SILENT,
            )
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                raise NanocoreError(f"port {port} is in use; choose another with --port") from None
            raise

    def _admit(self, connection: ServerConnection, request: Request) -> Response | None:
        """Answer an HTTP request, or return None to let it become a WebSocket."""
        path, _, query = request.path.partition("?")
        if not is_local(request.headers.get_all("Host"), request.headers.get_all("Origin")):
            return _refuse(connection, HTTPStatus.FORBIDDEN, "a foreign Host or Origin")
        if path in PAGE:  # The page holds no secret, so it needs no token.
            return _page(connection, *PAGE[path])
        if path not in ("/ws", "/auth"):
            return connection.respond(HTTPStatus.NOT_FOUND, "Not found.\n")
        if not is_token(parse_qs(query).get("token", [""])[0], self._token):
            return _refuse(connection, HTTPStatus.UNAUTHORIZED, "a missing or wrong token")
        # A browser does not tell a page why its WebSocket was refused, so the page asks /auth.
        return connection.respond(HTTPStatus.OK, "Accepted.\n") if path == "/auth" else None

    async def _talk(self, connection: ServerConnection) -> None:
        """One connection. It has a writer of its own, so only that waits if the client is slow."""
        news = asyncio.Event()
        client = self._channel.hub.connect(news.set, on_drop=lambda: _hang_up(connection))
        writer = asyncio.create_task(_write(connection, client, news))
        self._connections.add(connection)
        try:
            with suppress(ConnectionClosed):
                async for data in connection:
                    self._channel.receive(client, data)
        finally:
            writer.cancel()
            self._connections.remove(connection)
            self._channel.hub.disconnect(client)


async def _write(connection: ServerConnection, client: Client, news: asyncio.Event) -> None:
    with suppress(ConnectionClosed):
        while await news.wait():
            news.clear()
            while frame := client.take():
                await connection.send(frame)


def _hang_up(connection: ServerConnection) -> None:
    log.warn("nanocore.gateway.dropped", "Dropped a client that fell too far behind")
    connection.transport.abort()  # A polite close would queue behind all that it has not read.


def _page(connection: ServerConnection, name: str, media_type: str) -> Response:
    text = (files("nanocore.channels") / "page" / name).read_text(encoding="utf-8")
    response = connection.respond(HTTPStatus.OK, text)
    del response.headers["Content-Type"]
    response.headers["Content-Type"] = f"{media_type}; charset=utf-8"
    response.headers["Content-Security-Policy"] = PAGE_POLICY
    return response


def _refuse(connection: ServerConnection, status: HTTPStatus, reason: str) -> Response:
    log.warn("nanocore.gateway.refused", f"Refused a request with {reason}", status=status.value)
    return connection.respond(status, f"Refused: {reason}.\n")
