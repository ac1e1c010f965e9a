"""Exercise 21: a client that reconnects. README.md has the task."""

from collections.abc import Callable


class ChatClient:
    """Follows one chat, over as many connections as it takes."""

    def __init__(self, chat: str, send: Callable[[dict], None]) -> None:
        self.transcript: list[tuple[str, str]] = []
        self.draft = ""
        self.status = "offline"
        self.unconfirmed: list[str] = []
        self._chat, self._send = chat, send

    def receive(self, frame: dict) -> None:
        """Take one frame from the gateway."""
        raise NotImplementedError

    def connection_lost(self) -> None:
        """Nothing can be sent until the next `hello`."""
        raise NotImplementedError

    def say(self, text: str) -> None:
        """Send the user's message, now or as soon as that is possible."""
        raise NotImplementedError
