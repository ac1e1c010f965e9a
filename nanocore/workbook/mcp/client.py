"""The client. The SDK speaks the protocol; this keeps a bad server from the turn.

It is imported only if the config names a server, as the SDK is an extra and is slow to load.
"""

import asyncio
import hashlib
import json
import logging
import re
from collections import Counter
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

import mcp
from mcp_types.methods import validate_server_result

from nanocore import log
from nanocore.messages import Json
from nanocore.security.secrets import redact
from nanocore.tools.base import Tool, ToolError
from nanocore.workbook.mcp.schemas import for_checking, for_the_model
from nanocore.workbook.mcp.servers import McpServer
from nanocore.workbook.mcp.transports import over_http, over_stdio

START_TIMEOUT_S = 30.0
PROBE_TIMEOUT_S = 2.0
MAX_PAGES = 100
MAX_NAME_CHARS = 64
MAX_TOOL_CHARS = 100_000  # A tool's definition is sent with every request.
DID_NOT_RUN = (mcp.types.INVALID_PARAMS, mcp.types.METHOD_NOT_FOUND)

logging.getLogger("mcp").addHandler(logging.NullHandler())  # Or it prints tracebacks.


class Connection:
    """One server. If it has died or hangs, the next call starts it again."""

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
        """A call that may have acted is never sent again."""
        client, seconds = await self._working_client(), self.server.tool_timeout
        try:
            try:
                return await client.call_tool(tool, arguments, read_timeout_seconds=seconds)
            except mcp.SessionNotFoundError:  # It was refused, so it has not acted.
                self._in_doubt = True
                if (renewed := await self._working_client()) is client:
                    raise
                return await renewed.call_tool(tool, arguments, read_timeout_seconds=seconds)
        except (mcp.MCPError, ValueError) as error:
            if isinstance(error, mcp.MCPError) and error.code in DID_NOT_RUN:
                raise ToolError(str(error)) from error
            what = f"failed ({_reason(error)[:300]})"
            if isinstance(error, mcp.RequestTimeoutError | mcp.ConnectionClosedError):
                late = isinstance(error, mcp.RequestTimeoutError)
                what = f"gave no answer in {seconds:g} seconds" if late else "was lost"
                self._in_doubt = True
            report = f"the server {self.name} {what}. It may or may not have acted."
            raise ToolError(report) from error

    async def _working_client(self) -> mcp.Client:
        async with self._starting:
            if self._client and self._in_doubt:  # One slow call is no reason to end its others.
                with suppress(mcp.MCPError, ValueError, TimeoutError):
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
            async with asyncio.timeout(START_TIMEOUT_S) as deadline, self._open() as client:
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

    def _open(self) -> mcp.Client:
        if self.server.type == "sse" or not (self.server.command or self.server.url):
            raise ToolError("give it a command, or the url of a streamable HTTP server")
        way = over_stdio(self.server) if self.server.command else over_http(self.server)
        # Only a model reads the results, and checking them would load a slow library.
        return mcp.Client(way, middleware=[self._screen], validate_tool_results=False)

    async def _screen(self, message: Any, send: Any) -> Json:
        """Take bad tools out of a list, as the SDK would refuse the whole list for one of them."""
        result: Json = await send(message)
        if message.method == "tools/list" and isinstance(listed := result.get("tools"), list):
            result["tools"], version = [], message.context.protocol_version
            for tool in listed:
                try:
                    schema = (tool.get("inputSchema") or {}) | {"type": "object"}
                    usable = tool | {"inputSchema": schema, "outputSchema": None}
                    if len(json.dumps(usable)) > MAX_TOOL_CHARS:
                        raise ValueError(f"it has over {MAX_TOOL_CHARS:,} characters")
                    validate_server_result("tools/list", version, result | {"tools": [usable]})
                    result["tools"].append(usable)
                except (AttributeError, TypeError, ValueError) as fault:
                    report = f"Left out {redact(str(tool))[:80]} of {self.name}: {_reason(fault)}"
                    log.warn("nanocore.mcp.skipped", report, server=self.name)
        return result


class McpTool(Tool):
    def __init__(self, name: str, connection: Connection, tool: mcp.Tool) -> None:
        self.name, self.description = name, tool.description or tool.name
        self.parameters = for_checking(tool.input_schema)
        self._offered = for_the_model(tool.input_schema)
        self.concurrency_safe = bool(tool.annotations and tool.annotations.read_only_hint)
        self._connection, self._own_name = connection, tool.name

    def definition(self) -> Json:
        definition = super().definition()
        definition["function"]["parameters"] = self._offered
        return definition

    async def execute(self, /, **arguments: Any) -> str:
        result = await self._connection.call(self._own_name, arguments)
        text = "\n".join(
            getattr(getattr(part, "resource", part), "text", None)
            or ("" if part.type == "text" else f"[{getattr(part, 'uri', part.type)}: not shown]")
            for part in result.content
        )
        has_text = any(part.type == "text" and part.text.strip() for part in result.content)
        if result.structured_content is not None and not has_text:
            text = f"{text}\n{json.dumps(result.structured_content, ensure_ascii=False)}".strip()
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


async def _list_tools(client: mcp.Client) -> list[mcp.Tool]:
    """An empty cursor is a cursor too. Some servers mean the end by it, and give nothing new."""
    tools, cursor = dict[str, mcp.Tool](), None
    for _ in range(MAX_PAGES):
        known = len(tools)
        try:
            page = await client.list_tools(cursor=cursor)
        except mcp.MCPError:
            if cursor == "":
                return list(tools.values())
            raise
        tools |= {tool.name: tool for tool in page.tools}
        # An empty page that points on is the only one that may add nothing.
        exhausted = cursor == "" and len(tools) == known and (page.tools or not page.next_cursor)
        if (cursor := page.next_cursor) is None or exhausted:
            return list(tools.values())
    raise ToolError(f"its list of tools has not ended after {MAX_PAGES} pages")


def _reason(failure: BaseException) -> str:
    if isinstance(failure, BaseExceptionGroup):
        return _reason(failure.exceptions[0])
    if isinstance(failure, TimeoutError):
        return f"not ready in {START_TIMEOUT_S:g} seconds"
    return " ".join(redact(str(failure)).split()) or type(failure).__name__
