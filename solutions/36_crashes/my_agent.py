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
from filelock import AsyncFileLock

PROMPT = "You are a helpful assistant."
MAX_ROUNDS = 20
SUMMARISE = "Summarise this conversation. Keep every name, number and decision."
WAITS = (1, 2, 4)  # Seconds, before each further attempt.
MAX_WAIT = 60
INTERRUPTED = "Error: interrupted. The tool may or may not have done its work."


class TurnFailed(Exception):
    """The turn ends with no reply. The user is shown this message."""


class TooLong(TurnFailed):
    """The request does not fit the model."""


class Transient(TurnFailed):
    """The same request may well work later."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


@dataclass
class Tool:
    definition: dict  # What a request says of it.
    run: Callable[[dict], Awaitable[str]]  # Takes the arguments, and raises if it fails.


class Chat:
    """One conversation, and the file that it lives in."""

    def __init__(self, path: Path) -> None:
        stored = json.loads(path.read_bytes()) if path.exists() else {}
        self.path, self.messages = path, stored.get("messages", [])
        self.summary = stored.get("summary", "")

    def request(self) -> list[dict]:
        earlier = self.summary and f"\n\nSummary of the conversation so far:\n{self.summary}"
        return [{"role": "system", "content": PROMPT + earlier}, *self.messages]

    def add(self, message: dict) -> None:
        self.messages.append(message)
        self.save()

    def close_open_calls(self) -> None:
        """A turn that was killed may have left calls with no result, which providers refuse."""
        answered = set()
        for message in self.messages[::-1]:
            if message["role"] != "tool":
                for call in message.get("tool_calls", []):
                    if call["id"] not in answered:
                        self.add(result(call, INTERRUPTED))
                return
            answered.add(message["tool_call_id"])

    def save(self) -> None:
        draft = self.path.with_suffix(".draft")  # A kill in mid-write must not cost the old file.
        draft.write_text(json.dumps({"summary": self.summary, "messages": self.messages}))
        draft.replace(self.path)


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
        async with AsyncFileLock(self.workspace / f"{name}.lock"):
            chat = Chat(self.workspace / f"{name}.json")
            chat.close_open_calls()
            chat.add({"role": "user", "content": text})
            return await self.work(chat)

    async def work(self, chat: Chat) -> str:
        """Go back and forth between the model and the tools, until there is an answer."""
        for _ in range(MAX_ROUNDS):
            chat.add(message := await self.ask_what_fits(chat))
            if "tool_calls" not in message:
                return message["content"]
            for call in message["tool_calls"]:
                chat.add(result(call, await self.run_tool(**call["function"])))
        raise TurnFailed(f"The model was still calling tools after {MAX_ROUNDS} rounds.")

    async def run_tool(self, name: str, arguments: str) -> str:
        """A failure is a result too. The model reads it, and can try something else."""
        if name not in self.tools:
            return f"Error: there is no tool {name}. There are: {', '.join(self.tools)}."
        try:
            return await self.tools[name].run(json.loads(arguments or "{}"))
        except Exception as failure:
            return f"Error: {failure}"

    async def ask_what_fits(self, chat: Chat) -> dict:
        while True:
            try:
                return await self.ask(chat.request(), self.tools)
            except TooLong:
                starts = [at for at, said in enumerate(chat.messages) if said["role"] == "user"]
                if len(starts) < 2:
                    raise
                await self.summarise(chat, up_to=starts[len(starts) // 2])

    async def summarise(self, chat: Chat, up_to: int) -> None:
        old = json.dumps([chat.summary, *chat.messages[:up_to]], ensure_ascii=False)
        message = await self.ask([{"role": "user", "content": f"{SUMMARISE}\n\n{old}"}], tools={})
        chat.summary, chat.messages = message["content"], chat.messages[up_to:]

    async def ask(self, messages: list[dict], tools: dict[str, Tool]) -> dict:
        """Only the request is tried again, so no tool ever runs twice."""
        body = {"model": self.model, "messages": messages, "stream": True}
        if tools:
            body["tools"] = [tools[name].definition for name in sorted(tools)]
        for wait in WAITS:
            try:
                return await self.ask_once(body)
            except Transient as failure:
                if failure.retry_after > MAX_WAIT:
                    raise
                await asyncio.sleep(max(wait, failure.retry_after))
        return await self.ask_once(body)

    async def ask_once(self, body: dict) -> dict:
        try:
            async with self.http.stream("POST", "chat/completions", json=body) as response:
                if response.is_error:
                    await response.aread()
                    raise self.refusal(response)
                return await read_stream(response)
        except httpx.TransportError as failure:
            raise Transient(f"The connection failed: {type(failure).__name__}") from None

    def refusal(self, response: httpx.Response) -> TurnFailed:
        reason = f"{response.status_code}: {response.text}".replace(self.key, "[key]")
        if "insufficient_quota" in reason:  # It comes as a 429, but no wait fills an account.
            return TurnFailed(reason)
        if response.status_code == 429 or response.is_server_error:
            seconds = response.headers.get("Retry-After", "")
            return Transient(reason, int(seconds) if seconds.isdigit() else 0)
        return TooLong(reason) if "context_length_exceeded" in reason else TurnFailed(reason)


async def read_stream(response: httpx.Response) -> dict:
    """Join the pieces of a reply. It is whole only if the model says that it has finished."""
    text, calls, finish_reason = "", {}, None
    async for line in response.aiter_lines():
        if not line.startswith("data:") or (data := line[5:].strip()) == "[DONE]":
            continue
        for choice in json.loads(data).get("choices", []):
            finish_reason = choice.get("finish_reason") or finish_reason
            text += choice["delta"].get("content") or ""
            for piece in choice["delta"].get("tool_calls") or []:
                empty = {"id": piece.get("id"), "type": "function", "function": {"arguments": ""}}
                function = calls.setdefault(piece["index"], empty)["function"]
                function.setdefault("name", piece["function"].get("name"))
                function["arguments"] += piece["function"].get("arguments") or ""
    if finish_reason is None:
        raise Transient("The reply broke off.")
    if finish_reason not in ("stop", "tool_calls"):
        raise TurnFailed(f"The reply was cut off ({finish_reason}).")
    return assistant(text, list(calls.values()))


def assistant(text: str, calls: list[dict] | None) -> dict:
    return {"role": "assistant", "content": text} | ({"tool_calls": calls} if calls else {})


def result(call: dict, text: str) -> dict:
    return {"role": "tool", "tool_call_id": call["id"], "content": text}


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
