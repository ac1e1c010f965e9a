"""An agent of my own. It grows in exercises 31 to 40, whose READMEs have the tasks."""

import argparse
import asyncio
import hashlib
import json
import os
import re
import sys
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import httpx

PROMPT = "You are a helpful assistant."


class TurnFailed(Exception):
    """The turn ends with no reply. The user is shown this message."""


@dataclass
class Tool:
    definition: dict  # What a request says of it.
    run: Callable[[dict], Awaitable[str]]  # Takes the arguments, and raises if it fails.


class Chat:
    """One conversation, and the file that it lives in."""

    def __init__(self, path: Path) -> None:
        stored = json.loads(path.read_bytes()) if path.exists() else {}
        self.path, self.messages = path, stored.get("messages", [])

    def request(self) -> list[dict]:
        return [{"role": "system", "content": PROMPT}, *self.messages]

    def add(self, message: dict) -> None:
        self.messages.append(message)

    def save(self) -> None:
        self.path.write_text(json.dumps({"messages": self.messages}))


@dataclass
class Agent:
    http: httpx.AsyncClient  # It knows the provider's address, and sends the key.
    key: str
    model: str
    tools: dict[str, Tool]  # By name.
    workspace: Path  # The one place that outlasts a message.

    async def reply(self, session: str, text: str) -> str:
        """Answer one message of a conversation."""
        name = hashlib.sha256(session.encode()).hexdigest()  # Any key gives a name of its own.
        chat = Chat(self.workspace / f"{name}.json")
        chat.add({"role": "user", "content": text})
        chat.add(message := await self.ask(chat.request()))
        chat.save()
        return message["content"]

    async def ask(self, messages: list[dict]) -> dict:
        body = {"model": self.model, "messages": messages}
        response = await self.http.post("chat/completions", json=body)
        if response.is_error:
            raise TurnFailed(f"{response.status_code}: {response.text}")
        said = response.json()["choices"][0]["message"]
        return {"role": "assistant", "content": said["content"]}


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
