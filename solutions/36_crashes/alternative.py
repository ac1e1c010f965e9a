"""The same agent on a journal: a session is lines that are only added, and read back."""

import argparse
import asyncio
import hashlib
import itertools
import json
import os
import re
import sys
import uuid
from collections import namedtuple
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path

import filelock
import httpx

Tool = namedtuple("Tool", "definition run")


class TurnFailed(Exception):
    def __init__(self, text, status=None, wait=0):
        super().__init__(text)
        self.status, self.wait = status, wait


class Agent:
    def __init__(self, http, key, model, tools, workspace):
        self.http, self.key, self.model, self.tools = http, key, model, tools
        self.workspace = workspace

    async def reply(self, session, text):
        self.journal = self.workspace / uuid.uuid5(uuid.NAMESPACE_URL, session).hex
        async with filelock.AsyncFileLock(f"{self.journal}.lock"):
            self.note(role="user", content=text)
            for _ in range(15):
                said = await self.fit()
                self.note(**said)
                if not said.get("tool_calls"):
                    return said["content"]
                await asyncio.gather(*map(self.use, said["tool_calls"]))
        raise TurnFailed("Too many rounds.")

    def note(self, **line):
        with self.journal.open("a", encoding="utf-8") as file:
            print(json.dumps(line), file=file)

    def turns(self):
        """Each turn's messages. A call's result is looked up, so an open one needs no repair."""
        lines = [json.loads(line) for line in self.journal.read_bytes().splitlines()]
        results = {line["tool_call_id"]: line for line in lines if line.get("role") == "tool"}
        turns = []
        for line in lines:
            if "summary" in line:
                turns[: line["turns"]] = [[{"role": "system", "content": line["summary"]}]]
            elif line["role"] == "user":
                turns.append([line])
            elif line["role"] == "assistant":
                turns[-1].append(line)
                for call in line.get("tool_calls", ()):
                    lost = {"role": "tool", "tool_call_id": call["id"], "content": "Interrupted!"}
                    turns[-1].append(results.get(call["id"], lost))
        return turns

    async def use(self, call):
        try:
            function = call["function"]
            content = await self.tools[function["name"]].run(json.loads(function["arguments"]))
        except Exception as error:
            content = f"Error ({error!r})"
        self.note(role="tool", tool_call_id=call["id"], content=content)

    async def fit(self):
        turns, offered = self.turns(), [tool.definition for tool in self.tools.values()]
        try:
            return await self.persist([*itertools.chain(*turns)], tools=offered or None)
        except TurnFailed as failure:
            summaries = turns[0][0]["role"] == "system"
            if "context_length" not in str(failure) or len(turns) - summaries < 2:
                raise
        count = max(len(turns) - 2, 1 + summaries)
        asking = [*itertools.chain(*turns[:count]), {"role": "user", "content": "Sum that up."}]
        asking = [{"role": "user", "content": repr(asking)}]
        self.note(summary=(await self.persist(asking))["content"], turns=count)
        return await self.fit()

    async def persist(self, messages, **more):
        body = {"model": self.model, "stream": True, "messages": messages, **more}
        for attempt in range(1, 5):
            try:
                return await self.attempt(body)
            except TurnFailed as failure:
                if failure.status not in (None, 429) and failure.status < 500:
                    raise
                await asyncio.sleep(failure.wait + attempt / 2)
        return await self.attempt(body)

    async def attempt(self, body):
        try:
            response = await self.http.post("chat/completions", json=body)
        except httpx.HTTPError as error:
            raise TurnFailed(repr(error)) from None
        if response.status_code != 200:
            wait = float(response.headers.get("retry-after", 0))
            raise TurnFailed(response.text.replace(self.key, "***"), response.status_code, wait)
        lines = [line[6:] for line in response.text.splitlines() if line.startswith("data: {")]
        choices = [choice for line in lines for choice in json.loads(line)["choices"]]
        ends = {choice["finish_reason"] for choice in choices} - {None}
        if not ends or "length" in ends:
            raise TurnFailed("An incomplete reply.", 200 if ends else None)
        deltas, calls = [choice["delta"] for choice in choices], []
        for piece in (piece for delta in deltas for piece in delta.get("tool_calls") or ()):
            if (index := piece.pop("index")) == len(calls):
                calls.append(piece)
            else:
                calls[index]["function"]["arguments"] += piece["function"]["arguments"]
        said = {"role": "assistant", "content": "".join(d.get("content") or "" for d in deltas)}
        return {**said, "tool_calls": calls} if calls else said


# The rest makes this file a program. It is finished, and the checks do not use it.


async def tools_at(url: str, stack: AsyncExitStack) -> dict[str, Tool]:
    """The tools of an MCP server, which is the subject of lesson 15."""
    import mcp

    server = await stack.enter_async_context(mcp.Client(url))

    async def run(name: str, arguments: dict) -> str:
        result = await server.call_tool(name, arguments)
        text = "\n".join(part.text for part in result.content if part.type == "text")
        if result.is_error:
            raise RuntimeError(text)
        return text

    tools, cursor = {}, None
    for _ in range(100):  # The list comes in pages.
        page = await server.list_tools(cursor=cursor)
        for tool in page.tools:
            name = re.sub(r"[^A-Za-z0-9_-]", "_", tool.name)[:64]  # Providers refuse other names.
            if name != tool.name:  # The hash keeps books.out apart from books_out.
                name = f"{name[:55]}_{hashlib.sha256(tool.name.encode()).hexdigest()[:8]}"
            about = {"name": name, "description": tool.description or ""}
            about["parameters"] = tool.input_schema
            tools[name] = Tool({"type": "function", "function": about}, partial(run, tool.name))
        if (cursor := page.next_cursor) is None:
            break
    return tools


async def main() -> str | None:
    parser = argparse.ArgumentParser(description="Send my agent one message.")
    parser.add_argument("message")
    parser.add_argument("--session", default="cli:direct")
    parser.add_argument("--workspace", type=Path, default=Path.home() / ".nanocore" / "my_agent")
    parser.add_argument("--model", default="fake")
    options = parser.parse_args()
    options.workspace.mkdir(parents=True, exist_ok=True)
    url, key = os.getenv("OPENAI_BASE_URL"), os.getenv("OPENAI_API_KEY") or "no-key-needed"
    if not url:
        return "Set OPENAI_BASE_URL to a provider's address, such as `nanocore serve` prints."
    async with AsyncExitStack() as stack:
        client = httpx.AsyncClient(base_url=url, headers={"Authorization": f"Bearer {key}"})
        client.timeout = 120
        http, mcp_url = await stack.enter_async_context(client), os.getenv("NANOCORE_MCP_URL")
        tools = await tools_at(mcp_url, stack) if mcp_url else {}
        agent = Agent(http, key, options.model, tools, options.workspace)
        try:
            print(await agent.reply(options.session, options.message))
        except TurnFailed as failure:
            return f"Failed: {failure}"
    return None


if __name__ == "__main__":
    sys.stdout.reconfigure(encoding="utf-8")
    sys.exit(asyncio.run(main()))
