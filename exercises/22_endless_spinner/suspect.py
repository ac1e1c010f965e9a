"""The hub as the office runs it. Leave this as it is, and fix the copy in your own file."""

from nanocore.channels.chat import Chat, Client
from nanocore.channels.hub import Hub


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
