"""The same agent on a journal: a session is lines that are only added, and read back."""

import argparse
import asyncio
import hashlib
import itertools
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import uuid
from collections import namedtuple
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path

import filelock
import httpx

Tool = namedtuple("Tool", "definition run")
TOO_LONG = ("context_length", "context length", "context size", "prompt is too", "input token")


class TurnFailed(Exception):
    def __init__(self, text, kind="hopeless", wait=0):
        super().__init__(text)
        self.kind, self.wait = kind, wait


def define(name, description, *parameters):
    schema = {"type": "object", "properties": {each: {"type": "string"} for each in parameters}}
    about = {"name": name, "description": description, "parameters": schema}
    return {"type": "function", "function": about}


def clip(text, size):
    return text if len(text) <= size else f"{text[: size - 130]} (shortened) {text[-100:]}"


class Journal:
    def __init__(self, path=None):
        self.path, self.lines = path, []
        if path and path.exists():
            self.lines = [json.loads(line) for line in path.read_bytes().splitlines()]

    def note(self, **line):
        self.lines.append(line)
        if self.path:
            with self.path.open("a", encoding="utf-8") as file:
                print(json.dumps(line), file=file)

    def read(self):
        """The summary, and each turn's messages. A call's last noted result is the one in use."""
        results = {line["tool_call_id"]: line for line in self.lines if "tool_call_id" in line}
        summary, turns = "", []
        for line in self.lines:
            if "summary" in line:
                summary, turns = line["summary"], turns[line["turns"] :]
            elif "withdrawn" in line:
                turns.pop()
            elif line["role"] == "user":
                turns.append([line])
            elif line["role"] == "assistant":
                turns[-1].append(line)
                for call in line.get("tool_calls", ()):
                    lost = {"role": "tool", "tool_call_id": call["id"], "content": "Interrupted!"}
                    turns[-1].append(results.get(call["id"], lost))
        return summary, turns


class Agent:
    def __init__(self, http, key, model, tools, workspace):
        self.http, self.key, self.model, self.tools = http, key, model, tools
        self.workspace, self.show = workspace, len
        self.usage = {"prompt_tokens": 0, "completion_tokens": 0}

    async def reply(self, session, text):
        path = self.workspace / uuid.uuid5(uuid.NAMESPACE_URL, session).hex
        async with filelock.AsyncFileLock(f"{path}.lock"):
            return await Loop(self, Journal(path), self.tools, depth=0).run(text)


class Loop:
    """One turn, of the agent itself or of a child."""

    def __init__(self, agent, journal, tools, depth):
        self.agent, self.journal, self.tools, self.depth = agent, journal, dict(tools), depth
        self.spent = 0
        if depth < 2:
            self.tools["delegate"] = Tool(define("delegate", "Ask a reader.", "task"), self.child)

    async def child(self, arguments):
        tools = {name: self.tools[name] for name in self.tools.keys() & {"read_file"}}
        return await Loop(self.agent, Journal(), tools, self.depth + 1).run(arguments["task"])

    async def run(self, text):
        self.journal.note(role="user", content=text)
        for _ in range(15):
            said = await self.fit()
            self.journal.note(**said)
            if not said.get("tool_calls"):
                return said["content"]
            await asyncio.gather(*map(self.use, said["tool_calls"]))
        raise TurnFailed("Too many rounds.")

    async def use(self, call):
        name = call["function"]["name"]
        self.agent.show(f"\n-> {name}\n")
        try:
            content = await self.try_tool(name, json.loads(call["function"]["arguments"]))
        except (TimeoutError, ConnectionError):
            content = "Error: it is unknown whether this took effect."
        except Exception as error:
            content = f"Error ({error!r})"
        content = re.sub("[\ud800-\udfff]", "?", content)
        self.journal.note(role="tool", tool_call_id=call["id"], content=content)

    async def try_tool(self, name, arguments):
        tool, limit = self.tools[name], None if name in ("run_command", "delegate") else 45
        if "idempotency_key" in tool.definition["function"]["parameters"].get("properties", ()):
            arguments = {"idempotency_key": str(uuid.uuid4())} | arguments
            for _ in range(2):
                with suppress(TimeoutError, ConnectionError):
                    return await asyncio.wait_for(tool.run(arguments), limit)
        return await asyncio.wait_for(tool.run(arguments), limit)

    async def fit(self):
        summary, turns = self.journal.read()
        head = [{"role": "system", "content": summary}] if summary else []
        offered = [tool.definition for tool in self.tools.values()]
        try:
            return await self.persist([*head, *itertools.chain(*turns)], tools=offered or None)
        except TurnFailed as failure:
            if failure.kind != "too long":
                raise
            if len(turns) > 1:
                count = max(len(turns) - 2, 1)
                new = await self.sum_up(repr([*head, *itertools.chain(*turns[:count])]))
                summary = new or f"{summary} Later messages are left out."
                self.journal.note(summary=clip(summary, 3000), turns=count)
            elif not self.clip_results(turns[0]):
                if len(turns[0]) == 1:
                    self.journal.note(withdrawn=True)
                raise
        return await self.fit()

    def clip_results(self, turn):
        latest = max((at for at, said in enumerate(turn) if "tool_calls" in said), default=0)
        for part, is_old in (turn[:latest], True), (turn[latest:], False):
            long = [said for said in part if said["role"] == "tool" and len(said["content"]) > 450]
            for said in long:
                size = 450 if is_old else len(said["content"]) // 2
                self.journal.note(**said | {"content": clip(said["content"], size)})
            if long:
                return True
        return False

    async def sum_up(self, text):
        try:
            said = await self.persist([{"role": "user", "content": f"Summarise this. {text}"}])
        except TurnFailed as failure:
            if failure.kind == "transient":
                raise
            if failure.kind == "too long" and len(text) > 1000:
                return await self.sum_up(clip(text, len(text) * 2 // 3))
            return ""
        return said["content"]

    async def persist(self, messages, **more):
        body = {"model": self.agent.model, "stream": True, "messages": messages, **more}
        body["stream_options"] = {"include_usage": True}
        for attempt in range(1, 5):
            try:
                return await self.attempt(body)
            except TurnFailed as failure:
                if failure.kind != "transient":
                    raise
                await asyncio.sleep(failure.wait + attempt / 2)
        return await self.attempt(body)

    async def attempt(self, body):
        if self.depth and self.spent >= 50_000:
            raise TurnFailed("Over budget.")
        choices = []
        try:
            async with self.agent.http.stream("POST", "chat/completions", json=body) as response:
                if response.status_code != 200:
                    raise self.failure(response, (await response.aread()).decode())
                async for line in response.aiter_lines():
                    if line.startswith("data: {"):
                        choices += self.take(json.loads(line[6:]), "tools" in body)
        except httpx.HTTPError as error:
            raise TurnFailed(repr(error), "transient") from None
        ends = {choice["finish_reason"] for choice in choices} - {None}
        if not ends or ends - {"stop", "tool_calls"}:
            raise TurnFailed("An incomplete reply.", "hopeless" if ends else "transient")
        return joined([choice["delta"] for choice in choices])

    def take(self, chunk, is_for_the_user):
        for kind in self.agent.usage if chunk.get("usage") else ():
            self.agent.usage[kind] += chunk["usage"][kind]
            self.spent += chunk["usage"][kind]
        for choice in chunk.get("choices", ()) if is_for_the_user else ():
            self.agent.show(choice["delta"].get("content") or "")
        return chunk.get("choices", [])

    def failure(self, response, text):
        status, kind = response.status_code, "hopeless"
        if status == 413 or (status == 400 and any(words in text for words in TOO_LONG)):
            kind = "too long"
        elif status >= 500 or (status == 429 and "insufficient_quota" not in text):
            kind = "transient"
        wait = float(response.headers.get("retry-after", 0))
        return TurnFailed(text.replace(self.agent.key, "***"), kind, wait)


def joined(deltas):
    said, calls = {"role": "assistant", "content": ""}, {}
    for delta in deltas:
        for field in "content", "reasoning_content":
            if delta.get(field):
                said[field] = said.get(field, "") + delta[field]
        for piece in delta.get("tool_calls") or ():
            if (index := piece.pop("index")) in calls:
                calls[index]["function"]["arguments"] += piece["function"]["arguments"]
            else:  # The journal finds a result by its id, so each id has to be new.
                calls[index] = piece | {"id": f"{piece['id']}_{uuid.uuid4().hex[:8]}"}
    if calls:
        return said | {"tool_calls": [*calls.values()]}
    if not said["content"].strip():
        raise TurnFailed("An empty reply.", "transient")
    return said


class Folder:
    def __init__(self, root, approve, seconds):
        self.root, self.approve, self.seconds = Path(os.path.realpath(root)), approve, seconds

    def find(self, arguments):
        path = Path(os.path.realpath(self.root / arguments["path"]))
        path.relative_to(self.root)
        return path

    async def read(self, arguments):
        if (path := self.find(arguments)).is_dir():
            return clip(", ".join(each.name for each in path.iterdir()), 10_000)
        return clip(path.read_bytes().decode(), 10_000)

    async def edit(self, arguments):
        path, old, new = self.find(arguments), arguments["old"], arguments["new"]
        if old:
            before, after = path.read_bytes().decode().split(old)
            path.write_bytes((before + new + after).encode())
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                file.write(new.encode())
        return "Done."

    async def run(self, arguments):
        if not await self.approve(arguments["command"]):
            return "Refused."
        env = dict(os.environ)
        env.pop("OPENAI_API_KEY", None)
        with tempfile.TemporaryFile() as file:
            how = {"cwd": self.root, "env": env, "shell": True, "start_new_session": True}
            streams = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
            process = subprocess.Popen(arguments["command"], **how, **streams)
            try:
                for _ in range(int(self.seconds / 0.02)):
                    await asyncio.sleep(0.02)
                    if process.poll() is not None:
                        break
            finally:
                if (code := process.poll()) is None:
                    if os.name == "nt":
                        subprocess.call(f"taskkill /F /T /PID {process.pid}")
                    else:
                        os.killpg(process.pid, signal.SIGKILL)
                    process.wait()
            file.seek(0)
            output = clip(file.read().decode(errors="ignore"), 10_000)
        return f"Timed out.\n{output}" if code is None else f"Status {code}.\n{output}"


def own_tools(folder, approve, seconds=60):
    place = Folder(folder, approve, seconds)
    tools = [
        Tool(define("read_file", "Read a file or a folder.", "path"), place.read),
        Tool(
            define("edit_file", "Replace text, or make a file.", "path", "old", "new"), place.edit
        ),
        Tool(define("run_command", "Run a shell command.", "command"), place.run),
    ]
    return {tool.definition["function"]["name"]: tool for tool in tools}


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


def show(text: str) -> None:
    harmless = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", text)  # Drop control characters.
    print(harmless, end="", file=sys.stderr, flush=True)


async def approve(command: str) -> bool:
    show(f"Run {command!r}? [y/N] ")
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def cost(usage: dict, prices: list[float] | None) -> str:
    sent, written = usage.get("prompt_tokens", 0), usage.get("completion_tokens", 0)
    text = f"{sent:,} tokens in, {written:,} out"
    if prices:
        # It may be less, because cached tokens are cheaper.
        text += f", at most ${(sent * prices[0] + written * prices[1]) / 1e6:.4f}"
    return text


async def turn(options: argparse.Namespace, text: str) -> str | None:
    """Answer one message, or return what went wrong."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # Ctrl-C works in `approve` too.
    url, key = os.environ["OPENAI_BASE_URL"], os.getenv("OPENAI_API_KEY") or "no-key-needed"
    async with AsyncExitStack() as stack:
        client = httpx.AsyncClient(base_url=url, headers={"Authorization": f"Bearer {key}"})
        client.timeout = 120
        http, mcp_url = await stack.enter_async_context(client), os.getenv("NANOCORE_MCP_URL")
        tools = await tools_at(mcp_url, stack) if mcp_url else {}
        tools |= own_tools(Path.cwd(), approve)
        agent = Agent(http, key, options.model, tools, options.workspace)
        agent.show = show
        try:
            answer = await agent.reply(options.session, text)
        except TurnFailed as failure:
            return f"Failed: {failure}"
        finally:
            show(f"\n[{cost(agent.usage, options.prices)}]\n")
    if not sys.stdout.isatty():  # A terminal has shown it already.
        print(answer)
    return None


def main() -> str | None:
    parser = argparse.ArgumentParser(description="My agent, at work in the current folder.")
    parser.add_argument("message", nargs="?", help="leave it out to chat")
    parser.add_argument("--session", default=str(Path.cwd()))
    parser.add_argument("--workspace", type=Path, default=Path.home() / ".nanocore" / "my_agent")
    parser.add_argument("--model", default="fake")
    parser.add_argument("--prices", type=float, nargs=2, help="$ for a million tokens: in, out")
    options = parser.parse_args()
    options.workspace.mkdir(parents=True, exist_ok=True)
    if not os.getenv("OPENAI_BASE_URL"):
        return "Set OPENAI_BASE_URL to a provider's address, such as `nanocore serve` prints."
    if options.message:
        return asyncio.run(turn(options, options.message))
    show("Ctrl-C stops a turn. An empty line ends the chat.\n> ")
    while text := sys.stdin.readline().strip():
        try:
            failure = asyncio.run(turn(options, text))
        except KeyboardInterrupt:
            failure = "Stopped."
        show(f"{failure}\n> " if failure else "> ")
    return None


if __name__ == "__main__":
    sys.stdout.reconfigure(encoding="utf-8")
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit("Stopped.")
