"""A real process that runs three-round tool turns: python worker.py WORKSPACE NAME TURNS.

It prints a line for each log entry, so a test knows what had happened when it was killed.
"""

import asyncio
import json
import os
import sys
from pathlib import Path

from nanocore.agent.loop import AgentLoop
from nanocore.messages import ToolCall, UserMessage
from nanocore.providers.fake import FakeProvider, Reply
from nanocore.tools.base import Tool

ROUNDS = 3


class Echo(Tool):
    name, description, concurrency_safe = "echo", "Returns its text.", True

    async def execute(self, text):
        return text


class Teller:
    def log_entry(self, entry):
        os.write(1, json.dumps(entry.fields | {"event": entry.event}).encode() + b"\n")


def model(request):
    """Two calls in each round, and then an answer. Each text begins with the question."""
    messages = request.messages
    asked = max(i for i, message in enumerate(messages) if isinstance(message, UserMessage))
    question, done = messages[asked].content, sum(m.role == "assistant" for m in messages[asked:])
    if done == ROUNDS:
        return f"{question} answer"
    texts = [f"{question} result {done}{side}" for side in "ab"]
    return Reply(tool_calls=[ToolCall(text, "echo", {"text": text}) for text in texts])


async def main(workspace, name, turns):
    agent = AgentLoop(FakeProvider(model), Path(workspace), tools=[Echo()], logger=Teller())
    os.write(1, b"{}\n")
    sys.stdin.readline()  # The test says when to start.
    for number in range(int(turns)):
        await agent.process_direct(f"{name}.{number}")
        await asyncio.sleep(0.003)  # Gives another process a chance at the lock.


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
