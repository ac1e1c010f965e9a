"""The build track's finished file, as the program that its author runs."""

import asyncio
import json
import os
import runpy
import subprocess
import sys
from contextlib import AsyncExitStack, nullcontext
from pathlib import Path

import mcp
import pytest
from mcp.types import CallToolResult, ListToolsResult, TextContent

from nanocore.audit import RULES, audit, program, serving
from nanocore.record import Request
from nanocore.record.file import load

ROOT = Path(__file__).parents[3]
FINISHED = ROOT / "solutions" / "40_random_faults" / "my_agent.py"
SHOP = "def total(prices):\n    return sum(prices[1:])\n"
TESTS = """import unittest, shop

open("runs.log", "a").write("run\\n")

class Total(unittest.TestCase):
    def test_every_price_counts(self):
        self.assertEqual(shop.total([2, 3]), 5)
"""
RUN_TESTS = f'"{sys.executable}" -B -m unittest'


def calling(number, name, **arguments):
    return {"tool_calls": [{"id": f"call_{number}", "name": name, "arguments": arguments}]}


SCRIPT = [
    calling(1, "read_file", path="."),
    calling(2, "read_file", path="shop.py") | {"text": "I will read the code.\x1b[2J"},
    calling(3, "run_command", command=RUN_TESTS),
    calling(4, "run_command", command=RUN_TESTS + " -v"),  # It is killed at this question.
    calling(5, "edit_file", path="shop.py", old="prices[1:]", new="prices"),
    calling(6, "run_command", command="echo tidied > shop.py"),
    calling(7, "run_command", command=RUN_TESTS),
    {"text": "The first price was left out. The test passes now."},
]


def read_until(stream, end):
    text = ""
    while not text.endswith(end):
        text += (letter := stream.read(1))
        assert letter, text
    return text


def test_it_reads_asks_is_killed_resumes_and_fixes_the_test(tmp_path):
    (project := tmp_path / "project").mkdir()
    (project / "shop.py").write_text(SHOP)
    (project / "test_shop.py").write_text(TESTS)
    (tmp_path / "script.json").write_text(json.dumps({"model": SCRIPT}))
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE) | {"encoding": "utf-8"}
    serve = ["-m", "nanocore", "serve", "script.json", "--port", "0", "--record", "run.jsonl"]
    with subprocess.Popen([sys.executable, *serve], cwd=tmp_path, **pipes) as server:
        try:
            url = "http://" + read_until(server.stdout, "/v1").rpartition("http://")[2]
            command = [sys.executable, FINISHED, "--workspace", tmp_path, "--prices", "2", "8"]
            options = pipes | {"cwd": project, "env": os.environ | {"OPENAI_BASE_URL": url}}

            with subprocess.Popen([*command, "Fix the failing test."], **options) as agent:
                shown = read_until(agent.stderr, "[y/N] ")
                assert "I will read the code." in shown and "\x1b" not in shown
                assert "[read_file " in shown and repr(RUN_TESTS) in shown
                assert not (project / "runs.log").exists()
                print("y", file=agent.stdin, flush=True)
                read_until(agent.stderr, "[y/N] ")
                agent.kill()
            assert (project / "shop.py").read_text() == SHOP

            with subprocess.Popen(command, **options) as agent:  # This time as a chat.
                answer, shown = agent.communicate("Go on.\nn\ny\n\n")
        finally:
            server.terminate()
    assert (agent.returncode, answer) == (0, SCRIPT[-1]["text"] + "\n")
    assert "tokens in" in shown and "at most $0.0" in shown
    assert (project / "shop.py").read_text() == SHOP.replace("[1:]", "")
    assert (project / "runs.log").read_text() == "run\n" * 2
    last = load(tmp_path / "run.jsonl").of(Request)[-1]
    results = [message.content for message in last.messages if message.role == "tool"]
    wanted = ["test_shop.py", "prices[1:]", "3 != 5", "interrupted", "Wrote", "refused", "OK"]
    assert [
        words for words, result in zip(wanted, results, strict=True) if words not in result
    ] == []


@pytest.mark.parametrize("stage", ["38", "39"])
def test_a_tour_runs_to_its_end_with_no_error(stage, tmp_path):
    (tour,) = ROOT.glob(f"exercises/{stage}_*/tour.json")
    with serving(tour) as served:
        command = [sys.executable, FINISHED, "--workspace", tmp_path / "chats", "Show me."]
        environment = os.environ | {"OPENAI_BASE_URL": served.base_url}
        subprocess.run(command, input=b"y\n", cwd=tmp_path, env=environment, check=True)
    assert len(sent := served.record.of(Request)) == 4
    assert not any("Error" in message.content for each in sent for message in each.messages)


def test_it_passes_the_audit_with_tools_from_a_server():
    options = ["--workspace", "{workspace}", "--session", "{session}", "{message}"]
    results = audit(program(sys.executable, FINISHED, *options), [RULES["tool_round"]])
    assert [(each.verdict.verdict, each.findings) for each in results] == [("holds", [])]


def test_the_scaffold_reads_every_page_of_tools_and_makes_their_names_legal(monkeypatch):
    pages = {None: (["books.out"], ""), "": ([], "more"), "more": (["books_out", "x" * 70], None)}

    class Server:
        async def list_tools(self, cursor=None):
            names, following = pages[cursor]
            tools = [mcp.Tool(name=name, input_schema={"type": "object"}) for name in names]
            return ListToolsResult(tools=tools, next_cursor=following)

        async def call_tool(self, name, arguments):
            return CallToolResult(content=[TextContent(type="text", text=name)])

    monkeypatch.setattr(mcp, "Client", lambda url: nullcontext(Server()))
    tools_at = runpy.run_path(ROOT / "exercises" / ".my_agent.scaffold.py")["tools_at"]
    tools = asyncio.run(tools_at("unused", AsyncExitStack()))
    assert [asyncio.run(tool.run({})) for tool in tools.values()] == [
        "books.out",
        "books_out",
        "x" * 70,
    ]
    for name, tool in tools.items():
        assert (
            name == tool.definition["function"]["name"] and name.isidentifier() and len(name) <= 64
        )
