"""The client. The SDK speaks the protocol; this keeps a bad server from the turn.

It is imported only if the config names a server, as the SDK is an extra and is slow to load.
"""

import asyncio
import hashlib
import json
import logging
import re
import sys
from collections import Counter
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import httpx2
import mcp
from mcp.client.streamable_http import streamable_http_client

from nanocore import log
from nanocore.messages import Json
from nanocore.proxies import no_certificates, proxy_for
from nanocore.tools.base import Tool, ToolError
from nanocore.workbook.mcp.servers import McpServer

START_TIMEOUT_S = 30.0
PROBE_TIMEOUT_S = 2.0
MAX_PAGES = 100
MAX_NAME_CHARS = 64

logging.getLogger("mcp").addHandler(logging.NullHandler())  # Or it prints tracebacks.


class Connection:
    """One server. If it has died or hangs, the next call starts it again. No call is repeated."""

    def __init__(self, name: str, server: McpServer) -> None:
        self.name, self.server = name, server
        self.tools: list[mcp.Tool] = []
        self.problem = ""  # Why it could not be started.
        self._client: mcp.Client | None = None
        self._holder: asyncio.Task[None] | None = None
        self._in_doubt = False
        self._starting = asyncio.Lock()

    async def start(self) -> None:
        await self.close()
        settled = asyncio.Event()
        self._holder = asyncio.create_task(self._hold(settled))
        await settled.wait()

    async def close(self) -> None:
        if self._holder:
            self._holder.cancel()
            await asyncio.wait([self._holder])

    async def call(self, tool: str, arguments: Json) -> mcp.types.CallToolResult:
        client, seconds = await self._working_client(), self.server.tool_timeout
        try:
            return await client.call_tool(tool, arguments, read_timeout_seconds=seconds)
        except (mcp.RequestTimeoutError, mcp.ConnectionClosedError, mcp.SessionNotFoundError) as e:
            self._in_doubt = True
            late = isinstance(e, mcp.RequestTimeoutError)
            what = f"gave no answer in {seconds:g} seconds" if late else "was lost"
            raise ToolError(f"the server {self.name} {what}. It may or may not have acted.") from e

    async def _working_client(self) -> mcp.Client:
        async with self._starting:
            if self._client and self._in_doubt:  # One slow call is no reason to end its others.
                with suppress(mcp.MCPError, TimeoutError):
                    await asyncio.wait_for(self._client.list_tools(), PROBE_TIMEOUT_S)
                    self._in_doubt = False
            if self._in_doubt or not self._client:
                await self.start()
            if not self._client:
                raise ToolError(f"the server {self.name} is down ({self.problem})")
            return self._client

    async def _hold(self, settled: asyncio.Event) -> None:
        """The SDK cancels the task that opened a failed connection, so that is never a turn's."""
        try:
            async with asyncio.timeout(START_TIMEOUT_S) as deadline, _open(self.server) as client:
                self.tools = await _list_tools(client)
                deadline.reschedule(None)
                self._client, self._in_doubt, self.problem = client, False, ""
                report = f"MCP server {self.name} has {len(self.tools)} tools"
                log.info("nanocore.mcp.started", report, server=self.name)
                settled.set()
                await asyncio.Future()
        except Exception as failure:
            self.problem = _reason(failure)
            report = f"MCP server {self.name} failed: {self.problem}"
            log.warn("nanocore.mcp.failed", report, server=self.name)
        finally:
            self._client = None
            settled.set()


class McpTool(Tool):
    def __init__(self, name: str, connection: Connection, tool: mcp.Tool) -> None:
        self.name, self.description = name, tool.description or tool.name
        self.parameters = {"type": "object", "properties": {}} | tool.input_schema
        self.concurrency_safe = bool(tool.annotations and tool.annotations.read_only_hint)
        self._connection, self._own_name = connection, tool.name

    async def execute(self, /, **arguments: Any) -> str:
        result = await self._connection.call(self._own_name, arguments)
        text = "\n".join(
            getattr(getattr(part, "resource", part), "text", None)
            or ("" if part.type == "text" else f"[{getattr(part, 'uri', part.type)}: not shown]")
            for part in result.content
        )
        if not text and result.structured_content is not None:
            text = json.dumps(result.structured_content, ensure_ascii=False)
        if result.is_error:
            raise ToolError(text or "the tool failed, and gave no reason")
        return text


@asynccontextmanager
async def connect(servers: Mapping[str, McpServer]) -> AsyncIterator[list[Connection]]:
    """Start the servers side by side. One that fails has a `problem`, and no tools."""
    connections = [Connection(name, server) for name, server in servers.items()]
    try:
        await asyncio.gather(*(connection.start() for connection in connections))
        yield connections
    finally:
        await asyncio.gather(*(connection.close() for connection in connections))


def tools_of(connections: list[Connection]) -> list[Tool]:
    """The tools under names that providers take, in an order that keeps a request's start."""
    found = {(c.name, tool.name): (c, tool) for c in connections for tool in c.tools}
    plain = {key: re.sub(r"[^A-Za-z0-9_-]", "_", "mcp_{}_{}".format(*key)) for key in found}
    uses, tools = Counter(plain.values()), list[Tool]()
    for key, name in sorted(plain.items()):
        connection, tool = found[key]
        if {"*", name, tool.name} & set(connection.server.enabled_tools):
            if uses[name] > 1 or len(name) > MAX_NAME_CHARS:
                digest = hashlib.sha256(ascii(key).encode()).hexdigest()[:8]
                name = f"{name[: MAX_NAME_CHARS - 9]}_{digest}"
            tools.append(McpTool(name, connection, tool))
    return tools


@asynccontextmanager
async def _open(server: McpServer) -> AsyncIterator[mcp.Client]:
    if server.type == "sse" or not (server.command or server.url):
        raise ToolError("give it a command, or the url of a streamable HTTP server")
    async with AsyncExitStack() as stack:
        if server.command:
            process = server.model_dump(include={"command", "args", "env", "cwd"})
            errors = sys.__stderr__ or sys.stderr  # A notebook's sys.stderr is no real file.
            way = mcp.stdio_client(mcp.StdioServerParameters(**process), errors)
        else:
            trust, proxy = no_certificates(server.url) or True, proxy_for(server.url)
            network = httpx2.AsyncHTTPTransport(verify=trust, proxy=proxy)
            http = httpx2.AsyncClient(headers=server.headers, timeout=None, transport=network)
            await stack.enter_async_context(http)
            way = streamable_http_client(server.url, http_client=http)
        # Only a model reads the results, and checking them would load a slow library.
        async with mcp.Client(way, cache=None, validate_tool_results=False) as client:
            yield client


async def _list_tools(client: mcp.Client) -> list[mcp.Tool]:
    tools, cursor = [], None
    for _ in range(MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            return tools
    raise ToolError(f"its list of tools has not ended after {MAX_PAGES} pages")


def _reason(failure: BaseException) -> str:
    if isinstance(failure, BaseExceptionGroup):
        return _reason(failure.exceptions[0])
    if isinstance(failure, TimeoutError):
        return f"not ready in {START_TIMEOUT_S:g} seconds"
    return " ".join(str(failure).split()) or type(failure).__name__
