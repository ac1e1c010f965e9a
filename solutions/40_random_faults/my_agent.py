"""An agent of my own. It grows in exercises 31 to 40, whose READMEs have the tasks."""

import argparse
import asyncio
import hashlib
import inspect
import json
import os
import re
import signal
import subprocess
import sys
import uuid
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import httpx
from filelock import AsyncFileLock

PROMPT = "You are a helpful assistant."
MAX_ROUNDS = 20
SUMMARISE = "Summarise this conversation in under 400 words. Keep every name, number and decision."
WAITS = (1, 2, 4)  # Seconds, before each further attempt.
MAX_WAIT = 60
INTERRUPTED = "Error: interrupted. The tool may or may not have done its work."
OVERFLOW = re.compile(r"^413|context.(length|size)|prompt is too long|input token count")
MAX_SUMMARY = 4000  # Characters, as all sizes here are.
PREVIEW = 200  # What stays of an old result.
MAX_OUTPUT = 16_000  # Of a file or a command.
TOOL_SECONDS = 120
UNTIMED = ("run_command", "delegate")  # They may take long, and have limits of their own.
CHILD_BUDGET = 50_000  # Tokens.
UNKNOWN = "Error: no reply came, so the outcome is unknown. The tool may have done its work."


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
    """One conversation, and the file that it lives in. A sub-agent's has no file."""

    def __init__(self, path: Path | None = None) -> None:
        stored = json.loads(path.read_bytes()) if path and path.exists() else {}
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

    def shorten_results(self) -> bool:
        """The older results go first, all at once: each change loses the provider's cache."""
        long, older = [], []
        for message in self.messages:
            if message["role"] == "assistant":
                older = long.copy()
            elif message["role"] == "tool" and len(message["content"]) > 2 * PREVIEW:
                long.append(message)
        for message in older or long:
            size = PREVIEW if older else len(message["content"]) // 2
            message["content"] = shorten(message["content"], size)
        return bool(long)

    def save(self) -> None:
        if not self.path:
            return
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
    show: Callable[[str], None] = lambda text: None  # Tells the user what is going on.
    usage: Counter = field(default_factory=Counter)  # Tokens, as the provider counts them.
    budget: float = float("inf")

    async def reply(self, session: str, text: str) -> str:
        """Answer one message of a conversation."""
        name = hashlib.sha256(session.encode()).hexdigest()  # Any key gives a name of its own.
        self.tools = self.tools | {"delegate": as_tool(self.delegate)}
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

    async def delegate(self, task: str) -> str:
        """Have a sub-agent read files and report. It knows nothing but the task that you write."""
        tools = {name: tool for name, tool in self.tools.items() if name == "read_file"}
        child = Agent(self.http, self.key, self.model, tools, self.workspace, budget=CHILD_BUDGET)
        (chat := Chat()).add({"role": "user", "content": task})
        try:
            return await child.work(chat)
        finally:
            self.usage.update(child.usage)

    async def run_tool(self, name: str, arguments: str) -> str:
        """A failure is a result too. The model reads it, and can try something else."""
        self.show(f"\n[{name} {arguments[:200]}]\n")
        if name not in self.tools:
            return f"Error: there is no tool {name}. There are: {', '.join(self.tools)}."
        try:
            return await self.run_once(name, json.loads(arguments or "{}"))
        except Exception as failure:
            return f"Error: {failure}"

    async def run_once(self, name: str, arguments: dict) -> str:
        """When no reply comes, only an idempotency key makes a second attempt safe."""
        tool, attempts = self.tools[name], 1
        if "idempotency_key" in tool.definition["function"]["parameters"].get("properties", {}):
            arguments["idempotency_key"] = arguments.get("idempotency_key") or uuid.uuid4().hex
            attempts = 2
        for _ in range(attempts):
            with suppress(TimeoutError, ConnectionError):
                async with asyncio.timeout(None if name in UNTIMED else TOOL_SECONDS):
                    return await tool.run(arguments)
        return UNKNOWN

    async def ask_what_fits(self, chat: Chat) -> dict:
        while True:
            try:
                return await self.ask(chat.request(), self.tools)
            except TooLong:
                starts = [at for at, said in enumerate(chat.messages) if said["role"] == "user"]
                if len(starts) > 1:
                    cut = starts[len(starts) // 2]
                    summary = await self.summarise([chat.summary, *chat.messages[:cut]])
                    chat.summary, chat.messages = shorten(summary, MAX_SUMMARY), chat.messages[cut:]
                elif not chat.shorten_results():
                    raise
                chat.save()

    async def summarise(self, old: list) -> str:
        """If the model will not write a summary, a part of the text itself has to do."""
        parts = [json.dumps(each, ensure_ascii=False) for each in old]
        size, quiet = max(map(len, parts)), replace(self, show=lambda text: None)
        while size > 20:
            text = "\n".join([SUMMARISE, *(shorten(part, size) for part in parts)])
            try:
                return (await quiet.ask([{"role": "user", "content": text}], tools={}))["content"]
            except TooLong:
                size //= 2
            except Transient:
                raise  # The history is still there when the provider is back.
            except TurnFailed:
                break
        return "\n".join(["(With no summary, much is left out.)", *parts])

    async def ask(self, messages: list[dict], tools: dict[str, Tool]) -> dict:
        """Only the request is tried again, so no tool ever runs twice."""
        body = {"model": self.model, "messages": messages, "stream": True}
        body["stream_options"] = {"include_usage": True}
        if tools:
            body["tools"] = [tools[name].definition for name in sorted(tools)]
        for wait in WAITS:
            try:
                return await self.ask_once(body)
            except Transient as failure:
                if failure.retry_after > MAX_WAIT:
                    raise
                self.show("\n[The request failed. Trying again.]\n")
                await asyncio.sleep(max(wait, failure.retry_after))
        return await self.ask_once(body)

    async def ask_once(self, body: dict) -> dict:
        if self.usage.total() >= self.budget:
            raise TurnFailed(f"The budget of {self.budget} tokens is spent.")
        try:
            async with self.http.stream("POST", "chat/completions", json=body) as response:
                if response.is_error:
                    await response.aread()
                    raise self.refusal(response)
                return await read_stream(response, self.show, self.usage)
        except httpx.TransportError as failure:
            raise Transient(f"The connection failed: {type(failure).__name__}") from None

    def refusal(self, response: httpx.Response) -> TurnFailed:
        reason = f"{response.status_code}: {response.text}".replace(self.key, "[key]")
        if "insufficient_quota" in reason:  # It comes as a 429, but no wait fills an account.
            return TurnFailed(reason)
        if response.status_code == 429 or response.is_server_error:
            seconds = response.headers.get("Retry-After", "")
            return Transient(reason, int(seconds) if seconds.isdigit() else 0)
        return TooLong(reason) if OVERFLOW.search(reason) else TurnFailed(reason)


async def read_stream(response: httpx.Response, show: Callable, usage: Counter) -> dict:
    """Join the pieces of a reply. It is whole only if the model says that it has finished."""
    text, reasoning, calls, finish_reason = "", "", {}, None
    async for line in response.aiter_lines():
        if not line.startswith("data:") or (data := line[5:].strip()) == "[DONE]":
            continue
        chunk = json.loads(data)
        for kind in ("prompt_tokens", "completion_tokens"):
            usage[kind] += (chunk.get("usage") or {}).get(kind, 0)
        for choice in chunk.get("choices", []):
            finish_reason = choice.get("finish_reason") or finish_reason
            text += (words := choice["delta"].get("content") or "")
            show(words)
            reasoning += choice["delta"].get("reasoning_content") or ""
            for piece in choice["delta"].get("tool_calls") or []:
                empty = {"id": piece.get("id"), "type": "function", "function": {"arguments": ""}}
                function = calls.setdefault(piece["index"], empty)["function"]
                function.setdefault("name", piece["function"].get("name"))
                function["arguments"] += piece["function"].get("arguments") or ""
    if finish_reason is None:
        raise Transient("The reply broke off.")
    if finish_reason not in ("stop", "tool_calls"):
        raise TurnFailed(f"The reply was cut off ({finish_reason}).")
    if not (text.strip() or calls):
        raise Transient("The reply was empty.")
    return assistant(text, list(calls.values()), reasoning)


def assistant(text: str, calls: list[dict], reasoning: str) -> dict:
    message = {"role": "assistant", "content": text}
    ids = [call["id"] for call in calls]
    for at, call in enumerate(calls):
        if call["id"] in ids[:at]:  # A model can use an id twice, and then be refused for it.
            call["id"] = f"call_{uuid.uuid4().hex}"
    if calls:
        message["tool_calls"] = calls
    if calls and reasoning:  # Some providers refuse calls that come back without it.
        message["reasoning_content"] = reasoning
    return message


def shorten(text: str, size: int) -> str:
    """Keep the start and the end, and tell the model that the middle is gone."""
    if len(text) <= size:
        return text
    return f"{text[: size // 2]}\n[shortened]\n{text[-size // 2 :]}"


def result(call: dict, text: str) -> dict:
    text = text.encode(errors="replace").decode()  # Half a surrogate pair cannot be sent.
    return {"role": "tool", "tool_call_id": call["id"], "content": text}


def own_tools(folder: Path, approve: Callable, seconds: float = 60) -> dict[str, Tool]:
    """Tools for the files in one folder. A command can reach further, so it needs approval."""
    folder = folder.resolve()

    def inside(path: str) -> Path:
        if not (found := (folder / path).resolve()).is_relative_to(folder):
            raise ValueError(f"{path} is outside the folder.")
        return found

    async def read_file(path: str) -> str:
        """Read a text file, or list a folder. The path of the project's folder is a dot."""
        if (file := inside(path)).is_dir():
            return shorten("\n".join(sorted(each.name for each in file.iterdir())), MAX_OUTPUT)
        return shorten(file.read_bytes().decode(errors="replace"), MAX_OUTPUT)

    async def edit_file(path: str, old: str, new: str) -> str:
        """Replace text that is in a file exactly once. With an empty `old`, make a new file."""
        if not old and not inside(path).exists():
            inside(path).parent.mkdir(parents=True, exist_ok=True)
            content = b""
        elif (count := (content := inside(path).read_bytes()).count(old.encode())) != 1:
            raise ValueError(f"`old` must be in the file exactly once, and is there {count} times.")
        inside(path).write_bytes(content.replace(old.encode(), new.encode()))
        return f"Wrote {path}."

    async def run_command(command: str) -> str:
        """Run a shell command in the project's folder, if the user agrees."""
        if not await approve(command):
            return "The user refused this command."
        return await shell(command, folder, seconds)

    return {each.__name__: as_tool(each) for each in (read_file, edit_file, run_command)}


def as_tool(function: Callable[..., Awaitable[str]]) -> Tool:
    """The docstring is what the model reads. Every parameter is a string."""
    names = list(inspect.signature(function).parameters)
    properties = {name: {"type": "string"} for name in names}
    about = {"name": function.__name__, "description": function.__doc__}
    about["parameters"] = {"type": "object", "properties": properties, "required": names}
    return Tool({"type": "function", "function": about}, lambda arguments: function(**arguments))


async def shell(command: str, folder: Path, seconds: float) -> str:
    process = await asyncio.create_subprocess_shell(
        command,
        cwd=folder,
        env={name: value for name, value in os.environ.items() if name != "OPENAI_API_KEY"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,  # So that all that it starts can be killed with it.
    )
    output = bytearray()
    try:
        async with asyncio.timeout(seconds):
            while chunk := await process.stdout.read(65536):
                output += chunk
                del output[4 * MAX_OUTPUT : -4 * MAX_OUTPUT]  # It may print without end.
            ending = f"exit code {await process.wait()}"
    except TimeoutError:
        ending = f"timed out after {seconds} s"
    finally:  # A stop comes through here too.
        kill_all(process.pid)
        with suppress(TimeoutError):  # A daemon may have left the group, and kept the pipe.
            await asyncio.wait_for(process.communicate(), 1)
    return f"{shorten(output.decode(errors='replace'), MAX_OUTPUT)}\n[{ending}]"


def kill_all(pid: int) -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True)
    else:
        with suppress(ProcessLookupError, PermissionError):  # They have all ended.
            os.killpg(pid, signal.SIGKILL)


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
