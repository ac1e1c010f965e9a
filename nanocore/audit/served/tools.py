"""A stage's tools as an MCP server, over streamable HTTP. This needs the extra `mcp`."""

import logging
from collections.abc import Mapping

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from nanocore.tools.base import Tool

logging.getLogger("mcp").addHandler(logging.NullHandler())  # A killed client is no news.


def tool_server(tools: Mapping[str, Tool]) -> StreamableHTTPSessionManager:
    """It does not check arguments: whatever an agent lets through must be seen to run."""

    async def list_tools(_: object, __: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[*map(_describe, tools.values())])

    async def call_tool(_: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        if call.name not in tools:
            return _result(f"There is no tool {call.name}.", is_error=True)
        try:
            return _result(await tools[call.name].execute(**call.arguments or {}))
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
