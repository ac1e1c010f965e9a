"""Exercise 21: a client that reconnects."""

from collections.abc import Callable


class ChatClient:
    """Follows one chat, over as many connections as it takes."""

    def __init__(self, chat: str, send: Callable[[dict], None]) -> None:
        self.transcript: list[tuple[str, str]] = []
        self.draft = ""
        self.status = "offline"
        self.unconfirmed: list[str] = []
        self._chat, self._send = chat, send
        self._place: dict = {}
        self._kept: list[str] = []

    def receive(self, frame: dict) -> None:
        if "epoch" in frame:  # Whatever its type: an envelope that we ignore has a number too.
            self._place = {"epoch": frame["epoch"], "after": frame.get("seq", frame.get("after"))}
        match frame["type"]:
            case "hello":
                self._send({"type": "attach", "chat": self._chat, **self._place})
            case "attached":
                self.status = frame["status"]
                self._send_kept()
            case "gap":
                self.transcript.append(("gap", frame["reason"]))
                self.draft = ""
            case "message":
                self.transcript.append(("user", frame["content"]))
                if frame["content"] in self.unconfirmed:
                    self.unconfirmed.remove(frame["content"])
            case "reply":
                self.transcript.append(("agent", frame["content"]))
            case "delta":
                self.draft += frame["content"]
            case "stream_end":
                self.draft = ""
            case "status":
                if self.status != "offline":
                    self.status = frame["status"]
                if frame["status"] == "idle":
                    self.draft = ""

    def connection_lost(self) -> None:
        self.status = "offline"

    def say(self, text: str) -> None:
        self._kept.append(text)
        if self.status != "offline":
            self._send_kept()

    def _send_kept(self) -> None:
        while self._kept:
            text = self._kept.pop(0)
            self.unconfirmed.append(text)
            self._send({"type": "message", "content": text})
