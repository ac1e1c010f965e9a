"""Exercise 26: a bridge to other people's tools."""

import asyncio
import hashlib
import re
from itertools import count

from servers import Pipe

from nanocore import Tool, ToolError

HELLO = {
    "protocolVersion": "2025-11-25",
    "capabilities": {},
    "clientInfo": {"name": "bridge", "version": "1"},
}
DIED = {"error": {"message": "the server has died. It may or may not have acted"}}


class Session:
    """One task reads the pipe, and hands each response to whoever waits for its id."""

    def __init__(self, pipe: Pipe, timeout: float) -> None:
        self._pipe, self._timeout = pipe, timeout
        self._ids = count(1)
        self._waiting: dict[int, asyncio.Future[dict]] = {}
        self._reader = asyncio.create_task(self._read())

    def send(self, **message: object) -> None:
        self._pipe.send({"jsonrpc": "2.0", **message})

    async def ask(self, method: str, params: dict) -> dict:
        if self._reader.done():
            raise ToolError("the server has died")
        id = next(self._ids)
        self._waiting[id] = asyncio.Future()
        self.send(id=id, method=method, params=params)
        try:
            response = await asyncio.wait_for(self._waiting[id], self._timeout)
        except TimeoutError:
            self.send(method="notifications/cancelled", params={"requestId": id})
            raise ToolError("no answer came in time. The tool may or may not have acted") from None
        finally:
            del self._waiting[id]
        if "error" in response:
            raise ToolError(response["error"]["message"])
        return response["result"]

    async def _read(self) -> None:
        while (message := await self._pipe.receive()) is not None:
            if "method" not in message:  # Only a response's id is one of ours.
                self._wake(message["id"], message)
            elif message["method"] == "ping":
                self.send(id=message["id"], result={})
        for id in self._waiting:
            self._wake(id, DIED)

    def _wake(self, id: int, response: dict) -> None:
        if id in self._waiting and not self._waiting[id].done():
            self._waiting[id].set_result(response)


class RemoteTool(Tool):
    def __init__(self, session: Session, server: str, listed: dict) -> None:
        self.name = legal_name(f"mcp_{server}_{listed['name']}")
        self.description = listed.get("description", "")
        self.parameters = listed["inputSchema"]
        self._session, self._own_name = session, listed["name"]

    async def execute(self, **arguments: object) -> str:
        params = {"name": self._own_name, "arguments": arguments}
        result = await self._session.ask("tools/call", params)
        text = "\n".join(part["text"] for part in result["content"] if part["type"] == "text")
        if result.get("isError"):
            raise ToolError(text)
        return text


def legal_name(name: str) -> str:
    """Cleaning loses what told two names apart. A hash of the original puts it back."""
    clean = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if clean == name and len(name) <= 64:
        return name
    return f"{clean[:55]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"


async def list_tools(session: Session) -> list[dict]:
    tools, cursors, params = {}, set(), {}
    while True:
        page = await session.ask("tools/list", params)
        tools |= {tool["name"]: tool for tool in page["tools"]}
        cursor = page.get("nextCursor")
        if cursor is None or cursor in cursors:
            return list(tools.values())
        cursors.add(cursor)
        params = {"cursor": cursor}


async def connect(server: str, pipe: Pipe, timeout: float) -> list[Tool]:
    session = Session(pipe, timeout)
    try:
        await session.ask("initialize", HELLO)
        session.send(method="notifications/initialized")
        return [RemoteTool(session, server, listed) for listed in await list_tools(session)]
    except ToolError:
        return []
