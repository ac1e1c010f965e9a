"""Exercise 22: the endless spinner. README.md has the task."""

from page import Page

from nanocore.channels.chat import Chat, Client
from nanocore.channels.hub import Hub

# 1. Name the evidence


def first_misleading(rows: list[dict]) -> int | None:
    """The index of the first `attached` that leaves the spinner on while no turn is running."""
    raise NotImplementedError


# 2. Write a test


def test_the_hub(hub_class: type[Hub]) -> None:
    """Passes on a hub that keeps its promises, and fails on the suspect."""
    raise NotImplementedError


# 3. Fix it


class OfficeHub(Hub):
    """A hub that keeps reasoning private, and lets a page show which tool is running."""

    def __init__(self, *args, **kwargs) -> None:
        super().__init__(*args, **kwargs)
        self._tools: dict[str, str] = {}  # By chat. The office's tools run one at a time.

    def publish(self, chat_id: str, body: dict) -> None:
        match body["type"]:
            case "reasoning":
                return
            case "tool_started":
                self._tools[chat_id] = body["name"]
            case "tool_finished" | "status":
                self._tools.pop(chat_id, None)
        super().publish(chat_id, body)

    def send_status(self, client: Client, chat: Chat) -> None:
        frame = {"type": "attached", "model": self.model, "after": chat.seq}
        client.send(chat.frame(frame | self._activity(chat)))

    def _activity(self, chat: Chat) -> dict:
        activity = {}
        if chat.status == "running":
            activity["status"] = chat.status
        if chat.id in self._tools:
            activity["tool"] = self._tools[chat.id]
        return activity
