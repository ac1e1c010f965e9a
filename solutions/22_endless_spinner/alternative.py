import suspect
from page import Page

from nanocore.channels.chat import Limits


def first_misleading(rows):
    for index, row in enumerate(rows):
        if row["frame"]["type"] == "attached" and not row["busy"]:
            heard = [r["frame"]["status"] for r in rows[: index + 1] if "status" in r["frame"]]
            if heard[-1:] == ["running"]:
                return index
    return None


def test_a_forgotten_chat_is_idle(hub_class):
    hub, page = hub_class(Limits(chats=1)), Page("a")
    hub.publish("a", {"type": "status", "status": "running"})
    page.connect(hub)
    page.disconnect()
    hub.publish("a", {"type": "status", "status": "idle"})
    Page("b").connect(hub)
    page.connect(hub)
    assert page.status == "idle"


class OfficeHub(suspect.OfficeHub):
    def send_status(self, client, chat):
        """Wipe the page's slate with a frame of its own, before saying what is going on."""
        client.send(chat.frame({"type": "status", "status": "idle"}))
        super().send_status(client, chat)
