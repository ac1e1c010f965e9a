"""An MCP server in memory, with the habits of real ones. Run this file to watch a conversation."""

import asyncio
import json
from collections.abc import Sequence

from nanocore.workbook import lab

SCHEMA = {"type": "object", "properties": {"word": {"type": "string"}}}


class Pipe:
    """The client's end. `said` has each message that crossed it: (seconds, arrow, message)."""

    def __init__(self, server: "Server") -> None:
        self.said: list[tuple[float, str, dict | None]] = []
        self._server, self._inbox, self._dead = server, asyncio.Queue(), False

    def send(self, message: dict) -> None:
        """Write a message. A dead server does not complain; it just never answers."""
        if not isinstance(message, dict):
            raise TypeError(f"a message is a dict, not a {type(message).__name__}")
        self._note("->", message := json.loads(json.dumps(message)))
        if not self._dead:
            self._server.hear(message)

    async def receive(self) -> dict | None:
        """The server's next message, or None if it has died."""
        message = await self._inbox.get()
        if message is None:
            self._inbox.put_nowait(None)
        return message

    def deliver(self, message: dict | None) -> None:
        """The server's side: write a message, or die."""
        if not self._dead:
            self._dead = message is None
            self._note("<-", message := message and {"jsonrpc": "2.0"} | message)
            self._inbox.put_nowait(json.loads(json.dumps(message)))

    def _note(self, arrow: str, message: dict | None) -> None:
        if len(self.said) > 2000:
            raise RuntimeError("2,000 messages have crossed the pipe. Is there an endless loop?")
        self.said.append((asyncio.get_running_loop().time(), arrow, message))

    def __str__(self) -> str:
        lines = ["On the pipe (in brief; -> is from you, and times are simulated):"]
        for seconds, arrow, message in self.said:
            text = "(the server dies)" if message is None else _in_brief(message)
            lines.append(f"{seconds:4g} s {arrow} {text if len(text) < 95 else text[:91] + '...'}")
        return "\n".join(lines if len(lines) < 26 else [*lines[:8], "  ...", *lines[-16:]])


def _in_brief(message: dict) -> str:
    shown = {key: value for key, value in message.items() if key != "jsonrpc"}
    if isinstance(result := shown.get("result"), dict) and "tools" in result:
        shown["result"] = result | {"tools": [tool["name"] for tool in result["tools"]]}
    return json.dumps(shown, ensure_ascii=False)


class Server:
    """Has the tools named in `pages`. A call's `word` comes back after the tool's name.

    Other arguments steer a call: `seconds` is how long it takes, `response` is sent in place of
    the usual one, and with `die` the server dies instead of answering. `trouble` maps the number
    of a request, from 1, to "error", "silence" or "death".
    """

    def __init__(
        self,
        *pages: Sequence[str],
        circles: bool = False,
        chatty: bool = False,
        trouble: dict[int, str] | None = None,
    ) -> None:
        self.pipe = Pipe(self)
        self.complaints: list[str] = []
        self._pages, self._circles, self._chatty = pages, circles, chatty
        self._cursors = [None, *(f"p{n * 7919 % 1000}" for n in range(1, len(pages) + 1))]
        self._trouble, self._requests = trouble or {}, 0
        self._greeted = self._ready = False

    def heard(self, method: str) -> list[dict]:
        return [m for _, arrow, m in self.pipe.said if arrow == "->" and m.get("method") == method]

    def hear(self, message: dict) -> None:
        if message.get("jsonrpc") != "2.0":
            self.complaints.append('a message lacks "jsonrpc": "2.0"')
        method, params = message.get("method"), message.get("params") or {}
        if method == "notifications/initialized":
            self._ready = self._greeted and "id" not in message
        if method and "id" in message:
            self._requests += 1
            self._take(message["id"], method, params, self._trouble.get(self._requests))

    def _take(self, id: object, method: str, params: dict, trouble: str | None) -> None:
        arguments = params.get("arguments", {})
        seconds, later = arguments.get("seconds", 0), asyncio.get_running_loop().call_later
        if self._chatty:
            self.pipe.deliver({"id": id, "method": "ping"})
            for second in range(1, min(int(seconds), 40), 2):
                note = {"method": "notifications/message", "params": {"data": "Working."}}
                later(second, self.pipe.deliver, note)
        if trouble == "death" or arguments.get("die"):
            later(seconds, self.pipe.deliver, None)
        elif trouble == "error":
            self.pipe.deliver({"id": id, "error": {"code": -32603, "message": "Out of order"}})
        elif trouble is None:
            later(seconds, lambda: self.pipe.deliver({"id": id} | self._answer(method, params)))

    def _answer(self, method: str, params: dict) -> dict:
        if method == "initialize":
            self._greeted = True
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}}
            return {"result": {"protocolVersion": "2025-11-25"} | about}
        if not self._ready:
            return self._complain(f"{method} came before the handshake was complete")
        if method == "tools/list" and params.get("cursor") in self._cursors[: len(self._pages)]:
            return {"result": self._page(self._cursors.index(params.get("cursor")))}
        if method == "tools/call" and any(params.get("name") in page for page in self._pages):
            arguments = params.get("arguments", {})
            text = f"{params['name']}: {arguments.get('word', '')}"
            usual = {"result": {"content": [{"type": "text", "text": text}], "isError": False}}
            return arguments.get("response", usual)
        return self._complain(f"it knows no {method} with the params {json.dumps(params)}")

    def _page(self, number: int) -> dict:
        page = {"tools": [{"name": name, "inputSchema": SCHEMA} for name in self._pages[number]]}
        for tool in page["tools"]:
            if tool["name"] != "undescribed":
                tool["description"] = f"This is {tool['name']}"
        if number + 1 < len(self._pages):
            return page | {"nextCursor": self._cursors[number + 1]}
        return page | ({"nextCursor": self._cursors[1]} if self._circles else {})

    def _complain(self, complaint: str) -> dict:
        self.complaints.append(complaint)
        return {"error": {"code": -32602, "message": complaint}}


async def by_hand() -> Pipe:
    pipe = Server(["find"], ["lend"]).pipe

    async def ask(id: int, method: str, **params: object) -> dict:
        pipe.send({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
        return (await pipe.receive())["result"]

    await ask(1, "initialize", protocolVersion="2025-11-25")
    pipe.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
    first = await ask(2, "tools/list")
    await ask(3, "tools/list", cursor=first["nextCursor"])
    await ask(4, "tools/call", name="find", arguments={"word": "heron", "seconds": 2})
    return pipe


if __name__ == "__main__":
    for seconds, arrow, message in lab.simulate(by_hand()).said:
        print(f"{seconds:g} s {arrow} {json.dumps(message)}")
