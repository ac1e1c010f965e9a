"""A stage's tools as an MCP server, over streamable HTTP. This needs the extra `mcp`."""

import logging
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nanocore.audit.formats.sending import HttpResponse
from nanocore.audit.formats.shapes import Shaping
from nanocore.audit.properties.notes import NOT_SERVED
from nanocore.audit.served.server import ModelApp, listening, mounted, send_answer
from nanocore.audit.staging.stage import ReplyLost, Stage
from nanocore.record import Note
from nanocore.tools.base import Tool

# The SDK can send neither of these faults, so they pass through it as private characters.
LOST, HALF_A_PAIR = "\uf8f0", "\uf8f1"

logging.getLogger("mcp").addHandler(logging.NullHandler())  # A killed client is no news.


@asynccontextmanager
async def serving_stage(
    stage: Stage, effects: ASGIApp, on_use: Callable[[], object], port: int
) -> AsyncIterator[str]:
    """The model, the tools and `effects` at one address. `on_use` hears of requests to /mcp."""
    model = ModelApp(
        Shaping(stage.model), lambda asked: stage.recorder.add(Note(NOT_SERVED + asked))
    )
    tools = tool_server(stage.tools)

    async def with_faults(scope: Scope, receive: Receive, send: Send) -> None:
        on_use()
        start: Message = {}

        async def pass_on(message: Message) -> None:
            if message["type"] == "http.response.start":
                return start.update(message)
            body = message.get("body", b"")
            if LOST.encode() in body:
                return await send_answer(HttpResponse(504, chunks=[b"Gateway Timeout"]), send)
            if start:
                await send(
                    {**start}
                    | {"headers": [h for h in start["headers"] if h[0] != b"content-length"]}
                )
                start.clear()
            return await send(
                {**message} | {"body": body.replace(HALF_A_PAIR.encode(), b"\\ud83d")}
            )

        await tools.handle_request(scope, receive, pass_on if scope["method"] == "POST" else send)

    app = mounted(model, mcp=with_faults, effect=effects)
    async with listening(app, port) as url, tools.run():
        yield url


def tool_server(tools: Mapping[str, Tool]) -> StreamableHTTPSessionManager:
    """It does not check arguments: whatever an agent lets through must be seen to run."""

    async def list_tools(_: object, __: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[*map(_describe, tools.values())])

    async def call_tool(_: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        if call.name not in tools:
            return _result(f"There is no tool {call.name}.", is_error=True)
        try:
            result = await tools[call.name].execute(**call.arguments or {})
            return _result(result.replace("\ud83d", HALF_A_PAIR))
        except ReplyLost:
            return _result(LOST)
        except Exception as failure:
            return _result(str(failure), is_error=True)

    server = Server("audit", version="1", on_list_tools=list_tools, on_call_tool=call_tool)
    return StreamableHTTPSessionManager(server, json_response=True, stateless=True)


def _describe(tool: Tool) -> types.Tool:
    return types.Tool(
        name=tool.name,
        description=tool.description,
        input_schema=dict(tool.parameters),
        annotations=types.ToolAnnotations(read_only_hint=tool.concurrency_safe),
    )


def _result(text: str, is_error: bool = False) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=is_error)
