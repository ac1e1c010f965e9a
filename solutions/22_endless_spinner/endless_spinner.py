"""Exercise 22: the endless spinner."""

from page import Page

from nanocore.channels.chat import Chat, Client
from nanocore.channels.hub import Hub

# 1. Name the evidence


def first_misleading(rows: list[dict]) -> int | None:
    page = Page()
    for index, row in enumerate(rows):
        page.take_in(row["frame"])
        if row["frame"]["type"] == "attached" and page.status == "running" and not row["busy"]:
            return index
    return None


# 2. Write a test


def test_a_restart_stops_the_spinner(hub_class: type[Hub]) -> None:
    hub, page = hub_class(), Page("main")
    hub.publish("main", {"type": "status", "status": "running"})
    hub.publish("main", {"type": "tool_started", "id": "c1", "name": "search"})
    page.connect(hub)
    assert (page.status, page.tool) == ("running", "search")

    page.connect(hub_class())
    assert (page.status, page.tool) == ("idle", None)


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
        # Always both. A page keeps what it last heard, and that may be from before a restart.
        return {"status": chat.status, "tool": self._tools.get(chat.id)}
