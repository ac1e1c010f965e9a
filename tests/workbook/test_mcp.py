"""Tools from MCP servers, with real processes and a real HTTP server on loopback."""

import asyncio
import json
import os
import re
import socket
import subprocess
import sys
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import psutil
import pytest
import uvicorn
from mcp.server.mcpserver import MCPServer
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from nanocore.config import ConfigError, load_config
from nanocore.messages import ToolCall
from nanocore.tools.registry import ToolRegistry
from nanocore.workbook.mcp import client as mcp_client
from nanocore.workbook.mcp import transports
from nanocore.workbook.mcp.client import connect, tools_of
from nanocore.workbook.mcp.servers import McpServer, servers_in

SERVER = str(Path(__file__).parents[1] / "mcp_server.py")


def odd(*habit, **settings):
    return McpServer(command=sys.executable, args=[SERVER, *habit], **settings)


@asynccontextmanager
async def registry(server):
    async with connect({"s": server}) as connections:
        yield ToolRegistry(tools_of(connections))


async def call(tools, name, /, **arguments):
    return (await tools.execute(ToolCall("1", f"mcp_s_{name}", arguments))).content


def config_with(tmp_path, **servers):
    tools = {"mcpServers": servers, "ssrfWhitelist": ["127.0.0.0/8"]}
    (path := tmp_path / "config.json").write_text(json.dumps({"tools": tools}))
    return path


async def test_every_page_is_listed_and_each_tool_has_a_legal_name_of_its_own():
    async with registry(odd()) as tools:
        assert len(tools.names) == 9
        assert all(re.fullmatch(r"[\w-]{1,64}", name, re.ASCII) for name in tools.names)
        renamed = [name.removeprefix("mcp_s_") for name in tools.names if len(name) > 12]
        assert [await call(tools, n) for n in renamed] == ["files read", "files.read", "x" * 80]


async def test_only_the_enabled_tools_are_offered():
    async with registry(odd(enabled_tools=["pid", "mcp_s_env"])) as tools:
        assert tools.names == ["mcp_s_env", "mcp_s_pid"]


async def test_each_kind_of_result_becomes_text():
    text, image = {"type": "text", "text": "a"}, {"type": "image", "data": "", "mimeType": "x/y"}
    file = {"type": "resource", "resource": {"uri": "file:///b", "text": "b"}}
    async with registry(odd()) as tools:
        assert await call(tools, "give", content=[text, image, file]) == "a\n[image: not shown]\nb"
        assert await call(tools, "give", content=[], structuredContent={"é": 1}) == '{"é": 1}'
        both = await call(tools, "give", content=[image], structuredContent={"n": 1})
        assert both == '[image: not shown]\n{"n": 1}'
        assert await call(tools, "give", content=[text], isError=True, self=1) == "Error: a"
        assert re.match("Error: .*may not have acted", await call(tools, "give", content=7))


def listing(**pages):
    return odd("pages", json.dumps({cursor.strip("_"): page for cursor, page in pages.items()}))


def page(*names, **rest):
    return {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in names], **rest}


@pytest.mark.parametrize(
    "server",
    [
        listing(first=page("a", nextCursor=""), _=page("b")),
        listing(first=page("a", nextCursor=""), _=page(nextCursor="x"), x=page("b")),
        listing(first=page("a", "b", nextCursor=""), _=page("a", "b", nextCursor="")),
    ],
)
async def test_an_empty_cursor_is_followed_while_it_leads_somewhere(server):
    async with registry(server) as tools:
        assert tools.names == ["mcp_s_a", "mcp_s_b"]


async def test_a_bad_definition_costs_at_most_its_own_tool():
    mended = [{"name": "a", "inputSchema": {}}, {"name": "b", "outputSchema": {"type": "array"}}]
    bad = [{"name": "c", "inputSchema": {"properties": 5}}, {"name": "d", "inputSchema": 5}, {}, 7]
    huge = {"name": "e", "description": "x" * 100_000}
    async with registry(listing(first={"tools": [*bad, huge, *mended]})) as tools:
        assert tools.names == ["mcp_s_a", "mcp_s_b"]


async def test_a_valid_call_arrives_unchanged_and_the_schema_is_one_that_providers_take():
    rules = {
        "name": {"type": "string", "pattern": r"^\p{L}+$"},
        "id": {"anyOf": [{"$ref": "#text"}, {"type": "integer"}]},
        "pair": {"type": "array", "prefixItems": [{"type": "string"}], "items": False},
        "day": {"oneOf": [{"format": "date"}, {"format": "date-time"}]},
        "list": {"type": ["array", "null"]},
        "count": {"type": "integer"},
    }
    either = [{"required": ["name"]}, {"properties": {"alias": {}}, "required": ["alias"]}]
    schema = {"properties": rules, "anyOf": either, "$defs": {"t": {"$anchor": "text"}}}
    valid = {"name": "Łucja", "id": "007", "pair": ["1"], "day": "2026-01-01", "list": ["2"]}
    async with registry(listing(first={"tools": [{"name": "echo", "inputSchema": schema}]})) as t:
        assert json.loads(await call(t, "echo", **valid, count="3")) == valid | {"count": 3}
        assert "count must be integer" in await call(t, "echo", name="a", count="many")
        offered = t.definitions()[0]["function"]["parameters"]
    assert ("anyOf" in offered, "anyOf" in offered["description"]) == (False, True)
    assert offered["properties"] == rules | {"alias": {}, "list": rules["list"] | {"items": {}}}


async def test_an_endless_line_ends_the_server_and_no_child_outlives_it(capfd, monkeypatch):
    monkeypatch.setattr(transports, "MAX_MESSAGE_BYTES", 1_000_000)
    async with registry(listing(first=page("flood", "child"))) as tools:
        children = [psutil.Process(int(await call(tools, "child")))]
        assert "was lost" in await call(tools, "flood")
        children.append(psutil.Process(int(await call(tools, "child"))))
    assert "over 1,000,000 bytes" in capfd.readouterr().err
    for child in children:
        with suppress(psutil.NoSuchProcess):
            assert child.status() == psutil.STATUS_ZOMBIE


async def test_what_a_server_prints_is_shown_without_its_token(tmp_path, capfd):
    entry = odd("talkative").model_dump() | {"env": {"SHOP_TOKEN": "tok-of-the-shop"}}
    async with registry(servers_in(load_config(config_with(tmp_path, s=entry)))["s"]):
        pass
    assert capfd.readouterr().err == "My token is [redacted] \\x1b[2J\n"


@pytest.mark.parametrize(
    ("tool", "said", "restarted"),
    [("die", "was lost", True), ("freeze", "no answer", True), ("ignore", "no answer", False)],
)
async def test_a_call_fails_once_and_only_a_dead_or_frozen_server_is_started_again(
    tool, said, restarted
):
    async with registry(server := odd()) as tools:
        before = await call(tools, "pid")
        server.tool_timeout = 30 if tool == "die" else 0.05
        assert re.match(f"Error: .*{said}.*may or may not have acted", await call(tools, tool))
        server.tool_timeout = 30
        after = await asyncio.gather(call(tools, "pid"), call(tools, "pid"))
    assert after[0] == after[1]
    assert (int(after[0]) != int(before)) is restarted
    if os.name == "posix":
        for pid in (before, after[0]):
            with pytest.raises(ProcessLookupError):
                os.kill(int(pid), 0)


@pytest.mark.parametrize(
    ("server", "problem"),
    [
        (McpServer(command="no-such-program"), "no-such-program|cannot find"),
        (McpServer(command=sys.executable, args=["-c", ""]), "closed"),
        (McpServer(url="nonsense"), "http://"),
        (McpServer(), "give it a command"),
        (odd("endless"), "not ended after 100 pages"),
    ],
)
async def test_a_server_that_fails_to_start_costs_only_its_own_tools(server, problem):
    async with connect({"bad": server, "good": odd()}) as connections:
        assert re.search(problem, connections[0].problem)
        assert len(tools_of(connections)) == 9


async def test_a_server_that_never_answers_is_given_up(monkeypatch):
    monkeypatch.setattr(mcp_client, "START_TIMEOUT_S", 0.1)
    async with connect({"s": odd("mute")}) as [connection]:
        assert connection.problem == "not ready in 0.1 seconds"


@asynccontextmanager
async def serving(port=0, app=None):
    """The SDK's own server, unless another is given. Yields its port."""
    server = MCPServer("adder", log_level="CRITICAL")

    @server.tool()
    def add(a: int, b: int) -> int:
        return a + b

    web = uvicorn.Server(uvicorn.Config(app or server.streamable_http_app(), log_config=None))
    with socket.create_server(("127.0.0.1", port)) as listener:
        task = asyncio.create_task(web.serve([listener]))
        yield listener.getsockname()[1]
        web.should_exit = True
        await task


async def test_an_http_server_is_reached_directly_and_again_after_it_was_down(monkeypatch):
    async with AsyncExitStack() as stack:
        async with serving() as port:
            url = f"http://127.0.0.1:{port}/mcp"
            monkeypatch.setenv("http_proxy", "unusable://")
            tools = await stack.enter_async_context(registry(McpServer(url=url)))
            assert await call(tools, "add", a=1, b="2") == "3"
        assert "was lost" in await call(tools, "add", a=1, b=2)
        assert "is down" in await call(tools, "add", a=1, b=2)
        async with serving(port):
            assert await call(tools, "add", a=2, b=2) == "4"


class WithSessions:
    """An HTTP server of 2025, which answers 400 to a session that it does not know."""

    def __init__(self):
        self.session, self.ran = "1", []

    async def __call__(self, scope, receive, send):
        if scope["type"] == "http":
            await (await self.answer(Request(scope, receive)))(scope, receive, send)

    async def answer(self, request):
        body = await request.json() if request.method == "POST" else {}
        method, params = body.get("method"), body.get("params", {})
        if method == "initialize":
            about = {"serverInfo": {"name": "old", "version": "1"}, "capabilities": {"tools": {}}}
            result = about | {"protocolVersion": params["protocolVersion"]}
        elif request.headers.get("mcp-session-id") != self.session:
            return Response("Bad Request: No valid session ID provided", 400)
        elif "id" not in body:
            return Response(status_code=202 if body else 405)
        elif method == "tools/list":
            result = page("act")
        else:
            self.ran.append(arguments := params["arguments"])
            if "status" in arguments:
                return Response(status_code=arguments["status"])
            result = {"content": [{"type": "text", "text": "x" * arguments["chars"]}]}
        reply = {"jsonrpc": "2.0", "id": body["id"], "result": result}
        return JSONResponse(reply, headers={"mcp-session-id": self.session})


async def test_a_lost_session_is_renewed_and_no_call_that_may_have_acted_is_repeated(monkeypatch):
    monkeypatch.setattr(transports, "MAX_MESSAGE_BYTES", 10_000)
    failures = [{"status": 504}, {"status": 400}, {"chars": 20_000}]
    async with (
        serving(app=(app := WithSessions())) as port,
        registry(McpServer(url=f"http://127.0.0.1:{port}")) as tools,
    ):
        app.session = "2"
        assert await call(tools, "act", chars=1) == "x"
        for failure in failures:
            assert "may or may not have acted" in await call(tools, "act", **failure)
        assert await call(tools, "act", chars=2) == "xx"
    assert app.ran == [{"chars": 1}, *failures, {"chars": 2}]


async def test_a_server_gets_its_own_key_and_no_other_and_cannot_show_it(tmp_path, monkeypatch):
    monkeypatch.setenv("MINE", "sk-for-the-server")
    entry = {"command": sys.executable, "args": [SERVER], "env": {"SHOP_KEY": "${MINE}"}}
    async with registry(servers_in(load_config(config_with(tmp_path, s=entry)))["s"]) as tools:
        seen = json.loads(await call(tools, "env"))
    assert (seen["SHOP_KEY"], "MINE" in seen) == ("[redacted]", False)


@pytest.mark.parametrize(
    "entry",
    [{"args": "a b"}, {"toolTimeout": 0}, {"url": "${UNSET_URL}"}, {"headers": {"A": "b\xa0c"}}],
)
def test_a_mistake_in_an_entry_is_named(tmp_path, entry):
    with pytest.raises(ConfigError, match=r"tools\.mcpServers\.s"):
        servers_in(load_config(config_with(tmp_path, s=entry)))


def run_agent(tmp_path, before, **servers):
    words = ["agent", "--workspace", tmp_path, "--config", config_with(tmp_path, **servers)]
    code = f"import sys; {before}; from nanocore.cli.main import main; main()"
    command = [sys.executable, "-c", code, *words, "-m", "Reply with OK only."]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout == "OK\n"
    return done.stderr


def test_the_command_starts_its_servers_and_tells_of_one_that_fails(tmp_path):
    said = run_agent(tmp_path, "pass", good=odd().model_dump(), bad={})
    assert len(said.splitlines()) == 2  # The first is about the fake.
    assert "going on without the MCP server bad" in said
    assert "good has 9 tools" in (tmp_path / "logs" / "nanocore.jsonl").read_text()


def test_the_sdk_is_needed_only_if_a_server_is_named(tmp_path):
    assert "mcp" not in run_agent(tmp_path, "sys.modules['mcp'] = None").split()
    assert "pip install mcp" in run_agent(tmp_path, "sys.modules['mcp'] = None", s={})
