"""What the gateway's tests share: a tool that can be held, and a gateway on a free port."""

import asyncio
import json
from contextlib import asynccontextmanager

from websockets.asyncio.client import connect

from nanocore.agent.loop import AgentLoop
from nanocore.channels.channel import Channel
from nanocore.channels.websocket import WebSocketGateway
from nanocore.messages import ToolCall
from nanocore.providers.fake import FakeProvider, Reply
from nanocore.tools.base import Tool

TOKEN = "a-token-for-tests"
PATIENCE_S = 30  # Only a failing test waits this long.
CALL = Reply("Let me look.", [ToolCall("call_1", "held", {})])


class Held(Tool):
    name = "held"
    description = "Waits until the test releases it."

    def __init__(self):
        self.entered, self.release = asyncio.Event(), asyncio.Event()

    async def execute(self, **arguments):
        self.entered.set()
        await self.release.wait()
        return "released"


def make_agent(workspace, script, *tools):
    return AgentLoop(FakeProvider(script), workspace, tools=tools or None)


def echo(request):
    return Reply(deltas=["You said", f" {request.messages[-1].content}"])


def attach(chat="a", **place):
    return json.dumps({"type": "attach", "chat": chat, **place})


def say(content):
    return json.dumps({"type": "message", "content": content})


def taken(client):
    return [json.loads(frame) for frame in iter(client.take, None)]


def types(frames):
    return [frame["status"] if frame["type"] == "status" else frame["type"] for frame in frames]


@asynccontextmanager
async def running(work):
    task = asyncio.create_task(work)
    await asyncio.sleep(0)
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled(), task.exception()


@asynccontextmanager
async def gateway(agent, hub=None, port=0):
    """Serve the agent, and give the port."""
    ready = asyncio.Future()
    async with running(WebSocketGateway(Channel(agent, hub), TOKEN).run(port, ready.set_result)):
        yield await asyncio.wait_for(ready, PATIENCE_S)


def dial(port, token=TOKEN, **options):
    return connect(f"ws://127.0.0.1:{port}/ws?token={token}", proxy=None, **options)


async def read_until(socket, last):
    frames = []
    async with asyncio.timeout(PATIENCE_S):
        while types(frames[-1:]) != [last]:
            frames.append(json.loads(await socket.recv()))
    return frames


@asynccontextmanager
async def joined(port, chat="a", **options):
    async with dial(port, **options) as socket:
        await socket.send(attach(chat))
        await read_until(socket, "attached")
        yield socket
