"""The office's chat page, without its drawing."""

import json

from nanocore.channels.chat import Client
from nanocore.channels.hub import Hub


class Page:
    """Shows a spinner while `status` is "running", and beside it the name in `tool`."""

    def __init__(self, chat: str = "main") -> None:
        self.chat = chat
        self.status = "idle"
        self.tool: str | None = None
        self.client: Client | None = None
        self._place: dict = {}

    def connect(self, hub: Hub) -> list[dict]:
        """Give up any old connection, attach to this hub, and read its answer."""
        self.disconnect()
        self._hub, self.client = hub, hub.connect()
        hub.receive(self.client, json.dumps({"type": "attach", "chat": self.chat, **self._place}))
        return self.read()

    def disconnect(self) -> None:
        if self.client:
            self._hub.disconnect(self.client)
            self.client = None

    def read(self) -> list[dict]:
        """Take in the frames that are waiting, and return them."""
        frames = [json.loads(text) for text in iter(self.client.take, None)] if self.client else []
        for frame in frames:
            self.take_in(frame)
        return frames

    def take_in(self, frame: dict) -> None:
        if (number := frame.get("seq", frame.get("after"))) is not None:
            self._place = {"epoch": frame["epoch"], "after": number}
        match frame["type"]:
            case "status":
                self.status, self.tool = frame["status"], None
            case "tool_started":
                self.tool = frame["name"]
            case "tool_finished":
                self.tool = None
            case "attached":
                self.status = frame.get("status", self.status)
                self.tool = frame.get("tool", self.tool)
