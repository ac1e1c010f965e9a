"""Tools from MCP servers, with real processes and a real HTTP server on loopback."""

import asyncio
import json
import os
import re
import socket
import subprocess
import sys
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import pytest
import uvicorn
from mcp.server.mcpserver import MCPServer

from nanocore.config import ConfigError, load_config
from nanocore.messages import ToolCall
from nanocore.tools.registry import ToolRegistry
from nanocore.workbook.mcp import client as mcp_client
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
        assert await call(tools, "give", content=[text], isError=True, self=1) == "Error: a"
        assert (await call(tools, "give", content=7)).startswith("Error: ")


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
async def serving(port=0):
    """The SDK's own server. Yields its port."""
    server = MCPServer("adder", log_level="CRITICAL")

    @server.tool()
    def add(a: int, b: int) -> int:
        return a + b

    web = uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_config=None))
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
