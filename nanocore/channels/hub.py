"""The protocol: who follows which chat, and what a client is told when it comes back.

Nothing here awaits. So no envelope can slip in between a replay and the live ones after it, and
a test can play both ends with plain calls.
"""

from collections.abc import Callable

from nanocore.channels.chat import Callback, Chat, Client, Limits
from nanocore.channels.frames import PROTOCOL, Attach, FrameError, Say, encode, parse
from nanocore.clock import random_id
from nanocore.messages import Json


class Hub:
    """All the chats of one gateway. A restart is a new hub, whose epochs must be new too."""

    def __init__(self, limits: Limits | None = None, new_id: Callable[[], str] = random_id) -> None:
        self.model = ""
        self.history: Callable[[Chat], Json] = lambda chat: {"messages": [], "earlier": 0}
        self.chats: dict[str, Chat] = {}  # The least recently used comes first.
        self._limits = limits or Limits()
        self._new_id = new_id

    # From clients

    def connect(
        self, on_frame: Callback = lambda: None, on_drop: Callback = lambda: None
    ) -> Client:
        """Greet a new client. The callbacks say that it has a frame to take, or was too slow."""
        client = Client(self._limits.backlog_bytes, on_frame, on_drop)
        client.send(encode({"type": "hello", "protocol": PROTOCOL}))
        return client

    def disconnect(self, client: Client) -> None:
        """Stop sending to a client. A turn that it began goes on."""
        if client.chat:
            client.chat.clients.discard(client)
            client.chat = None

    def receive(self, client: Client, data: str | bytes) -> tuple[str, str] | None:
        """Act on a frame. If it is a message for the agent, return its chat id and its text."""
        try:
            match parse(data):
                case Attach() as request:
                    self.attach(client, request)
                case Say(content) if client.chat:
                    # The echo is the sender's receipt, and shows the question in other tabs.
                    self.publish(client.chat.id, {"type": "message", "content": content})
                    return client.chat.id, content
                case "history" if client.chat:
                    client.send(encode({"type": "history"} | self.history(client.chat)))
                case _:
                    raise FrameError("not_attached", "attach to a chat first")
        except FrameError as error:
            client.send(encode({"type": "error", "code": error.code, "reason": str(error)}))
        return None

    def attach(self, client: Client, request: Attach) -> None:
        """Bring a client up to date with a chat, which takes the place of any it followed."""
        self.disconnect(client)
        chat = client.chat = self._chat(request.chat_id)
        chat.clients.add(client)
        self.send_missed(client, chat, request)
        self.send_status(client, chat)

    def send_missed(self, client: Client, chat: Chat, request: Attach) -> None:
        """Replay what the client has not seen, after a warning if some of it is gone."""
        after = request.after
        if request.epoch not in (None, chat.epoch) or after > chat.seq:
            after = 0  # Its number means nothing here.
            client.send(chat.frame({"type": "gap", "reason": "epoch", "after": chat.forgotten}))
        elif after < chat.forgotten:
            client.send(chat.frame({"type": "gap", "reason": "window", "after": chat.forgotten}))
        for envelope in chat.since(after):
            client.send(envelope)

    def send_status(self, client: Client, chat: Chat) -> None:
        """Say how things stand, even when idle: the envelope that said so may never have been sent.

        A gateway that dies during a turn leaves its clients believing that the turn still runs.
        """
        now = {"status": chat.status, "model": self.model, "after": chat.seq}
        client.send(chat.frame({"type": "attached"} | now))

    # From the runtime

    def publish(self, chat_id: str, body: Json) -> None:
        self._chat(chat_id).publish(body)

    def broadcast(self, body: Json) -> None:
        for chat in self.chats.values():
            chat.publish(body)

    def _chat(self, chat_id: str) -> Chat:
        chat = self.chats.pop(chat_id, None)
        if chat is None:
            self._make_room()
            chat = Chat(chat_id, self._new_id(), self._limits)
        self.chats[chat_id] = chat
        return chat

    def _make_room(self) -> None:
        """Forget chats that are not in use. To its clients, that looks like a restart."""
        if (excess := len(self.chats) + 1 - self._limits.chats) > 0:
            unused = [c for c in self.chats.values() if not c.clients and c.status == "idle"]
            for chat in unused[:excess]:
                del self.chats[chat.id]
