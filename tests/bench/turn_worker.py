"""Times one-tool turns in one runtime, and prints the figures as JSON.

Usage: turn_worker.py nanocore|nanobot|stripped STORED. It runs in that runtime's own environment.
"""

import asyncio
import json
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from itertools import count
from pathlib import Path
from statistics import median
from types import SimpleNamespace

TURNS = 20
WINDOW = 120
NEVER_COMPACT = 10_000_000
QUESTION, RESULT, ANSWER = "What is the weather in Oslo?", "12 degrees and dry", "It is mild."
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
USAGE = {"prompt_tokens": 100, "completion_tokens": 10}

Send = Callable[[str], Awaitable[str]]
Built = tuple[Send, Callable[[str], Path]]
ids = (f"call_{number}" for number in count())


def build_nanocore(workspace: Path) -> Built:
    from nanocore.agent.loop import AgentLoop
    from nanocore.log import JsonlLogger
    from nanocore.messages import ToolCall
    from nanocore.providers.base import LLMResponse, Usage
    from nanocore.session.window import RecentMessages
    from nanocore.settings import Settings
    from nanocore.tools.base import Tool

    class Instant:
        async def chat(self, request, on_delta=None):
            if request.messages[-1].role == "tool":
                return LLMResponse(ANSWER, usage=Usage(**USAGE))
            call = ToolCall(next(ids), "weather", {"city": "Oslo"})
            return LLMResponse(tool_calls=(call,), usage=Usage(**USAGE))

    class Weather(Tool):
        name, description, parameters = "weather", "The weather.", SCHEMA

        async def execute(self, city):
            return RESULT

    agent = AgentLoop(
        Instant(),
        workspace,
        window=RecentMessages(WINDOW),
        settings=Settings(compact_after_tokens=NEVER_COMPACT),
        logger=JsonlLogger(workspace / "logs" / "nanocore.jsonl"),
    )
    agent.tools.register(Weather())

    async def send(key: str) -> str:
        return (await agent.process_direct(QUESTION, key)).content

    return send, agent.sessions.path


def build_nanobot(workspace: Path, stripped: bool = False) -> Built:
    """`stripped` also takes away its log, its own tools and the cost of counting tokens."""
    import tiktoken
    from loguru import logger
    from nanobot.agent.loop import AgentLoop
    from nanobot.agent.skills import BUILTIN_SKILLS_DIR
    from nanobot.agent.tools.base import Tool
    from nanobot.bus.queue import MessageBus
    from nanobot.providers.base import LLMProvider, LLMResponse, ToolCallRequest

    def encode(text):  # The real encoder would download its vocabulary.
        starts = range(0, len(text), 4)
        return starts if stripped else [text[start : start + 4] for start in starts]

    tiktoken.get_encoding = lambda name: SimpleNamespace(encode=encode, decode=lambda _: "")
    logger.remove()
    if not stripped:
        logger.add(workspace / "nanobot.log", level="INFO")

    class Instant(LLMProvider):
        def get_default_model(self):
            return "model-a"

        async def chat(self, messages, tools=None, **options):
            if messages[-1]["role"] == "tool" or not tools:
                return LLMResponse(ANSWER, usage=dict(USAGE))
            call = ToolCallRequest(next(ids), "weather", {"city": "Oslo"})
            return LLMResponse(None, [call], "tool_calls", usage=dict(USAGE))

    class Weather(Tool):
        name, description, parameters = "weather", "The weather.", SCHEMA

        async def execute(self, city):
            return RESULT

    agent = AgentLoop(
        MessageBus(),
        Instant(),
        workspace,
        max_messages=WINDOW,
        context_window_tokens=NEVER_COMPACT,
        disabled_skills=[folder.name for folder in BUILTIN_SKILLS_DIR.iterdir()],
    )
    for name in agent.tools.tool_names if stripped else ():
        agent.tools.unregister(name)
    agent.tools.register(Weather())

    async def send(key: str) -> str:
        return (await agent.process_direct(QUESTION, key)).content

    return send, agent.sessions._get_session_path


def store(path: Path, key: str, messages: int) -> None:
    stamp = "2026-01-01T00:00:00"
    records = [{"_type": "metadata", "key": key, "created_at": stamp, "metadata": {}}]
    for number in range(messages):
        role = ("user", "assistant")[number % 2]
        records.append({"role": role, "content": f"{number} {'word ' * 60}", "timestamp": stamp})
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")


def bytes_written() -> int:
    counters = Path("/proc/self/io").read_text(encoding="ascii").split()
    return int(counters[counters.index("wchar:") + 1])


async def measure(runtime: str, stored: int, workspace: Path) -> dict[str, float]:
    if runtime == "nanocore":
        send, path_of = build_nanocore(workspace)
    else:
        send, path_of = build_nanobot(workspace, stripped=runtime == "stripped")
    await send("bench:warm-up")
    if stored:
        store(path_of("bench:long"), "bench:long", stored)
    times, sizes = [], []
    for number in range(1 + TURNS):
        key = "bench:long" if stored else f"bench:{number}"
        before, started = bytes_written(), time.perf_counter()
        reply = await send(key)
        times.append((time.perf_counter() - started) * 1000)
        assert reply == ANSWER, reply
        # Work that a runtime leaves until after the reply is not timed.
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})
        sizes.append(bytes_written() - before)
    return {"first_ms": times[0], "ms": median(times[1:]), "bytes": median(sizes[1:])}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(asyncio.run(measure(sys.argv[1], int(sys.argv[2]), Path(folder)))))
