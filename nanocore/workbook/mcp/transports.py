"""The two ways to reach a server, each with a limit on what the server can send."""

import asyncio
import os
import shutil
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import httpx2
import mcp
from mcp.client.streamable_http import streamable_http_client

from nanocore.proxies import no_certificates, proxy_for
from nanocore.security.secrets import StreamRedactor
from nanocore.security.terminal import printable
from nanocore.tools.base import ToolError
from nanocore.workbook.mcp.servers import McpServer

MAX_MESSAGE_BYTES = 32_000_000
RELAY = str(Path(__file__).with_name("relay.py"))


@asynccontextmanager
async def over_stdio(server: McpServer) -> AsyncIterator[Any]:
    name = server.command
    place = name if Path(name).name == name else str(Path(server.cwd or "", name).absolute())
    if not (program := shutil.which(place, path=server.env.get("PATH"))):
        raise ToolError(f"cannot find the program {name}, or it may not be run")
    words = ["-I", "-S", RELAY, str(MAX_MESSAGE_BYTES), program, *server.args]
    relay = mcp.StdioServerParameters(
        command=sys.executable, args=words, env=server.env, cwd=server.cwd
    )
    read_end, write_end = os.pipe()
    reader = threading.Thread(target=_show_errors, args=[read_end], daemon=True)
    reader.start()
    try:
        with os.fdopen(write_end, "w") as errors:
            async with mcp.stdio_client(relay, errors) as streams:
                yield streams
    finally:
        await asyncio.to_thread(reader.join, 1)


def _show_errors(pipe: int) -> None:
    redactor, screen = StreamRedactor(), sys.__stderr__ or sys.stderr  # Not into a notebook.
    with os.fdopen(pipe, encoding="utf-8", errors="replace") as errors:
        while line := errors.readline(10_000):
            print(printable(redactor.feed(line)), end="", file=screen, flush=True)


@asynccontextmanager
async def over_http(server: McpServer) -> AsyncIterator[Any]:
    trust, proxy = no_certificates(server.url) or True, proxy_for(server.url)
    headers = {"Accept-Encoding": "identity"} | server.headers  # Or the limit would not hold.
    network = _Network(verify=trust, proxy=proxy)
    async with (
        httpx2.AsyncClient(headers=headers, timeout=None, transport=network) as http,
        streamable_http_client(
            server.url, http_client=http, max_sse_event_size=MAX_MESSAGE_BYTES
        ) as streams,
    ):
        yield streams


class _Network(httpx2.AsyncHTTPTransport):
    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        response = await super().handle_async_request(request)
        if response.status_code == 400 and "mcp-session-id" in request.headers:
            response.status_code = 404  # Many servers say 400 to a session that they have lost.
        if not response.headers.get("content-type", "").lower().startswith("text/event-stream"):
            response.stream = _Limited(response.stream)
        return response


class _Limited(httpx2.AsyncByteStream):
    def __init__(self, body: Any) -> None:
        self._body = body

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._body:
            if (size := size + len(chunk)) > MAX_MESSAGE_BYTES:
                raise httpx2.ReadError(f"it sent over {MAX_MESSAGE_BYTES:,} bytes in one message")
            yield chunk

    async def aclose(self) -> None:
        await self._body.aclose()
