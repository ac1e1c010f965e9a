"""Joins a hub to the runtime: messages go onto the bus, and what comes back into envelopes."""

import asyncio

from nanocore.agent.loop import AgentLoop
from nanocore.bus.events import InboundMessage, OutboundMessage, ProgressMessage
from nanocore.bus.runtime_events import RuntimeEvent, RuntimeModelChanged
from nanocore.channels.chat import Chat, Client
from nanocore.channels.frames import FrameError, describe
from nanocore.channels.hub import Hub
from nanocore.messages import Json, to_dict
from nanocore.session.checkpoint import Checkpoint
from nanocore.session.records import SessionError

NAME = "websocket"  # So chat `main` is the session `websocket:main`.
HISTORY_SHOWN = 500


class Channel:
    """A whole gateway but for the sockets. It must be the only consumer of `bus.outbound`."""

    def __init__(self, agent: AgentLoop, hub: Hub | None = None) -> None:
        self.hub = hub or Hub()
        self.hub.model, self.hub.history = agent.model, self._history
        self._agent, self._bus = agent, agent.bus

    async def run(self) -> None:
        """Run the agent until cancelled. Clients are still told of the turns that this stops."""
        unsubscribe = self._agent.runtime_events.subscribe(self._on_event)
        pump = asyncio.create_task(self._pump())
        try:
            await self._agent.run()
        finally:
            pump.cancel()
            self._catch_up()
            unsubscribe()

    def receive(self, client: Client, data: str | bytes) -> None:
        """Take one frame from a client that `hub.connect` made."""
        self._catch_up()
        if said := self.hub.receive(client, data):
            chat_id, content = said
            message = InboundMessage(NAME, "user", chat_id, content, wants_stream=True)
            self._bus.inbound.put_nowait(message)

    def _history(self, chat: Chat) -> Json:
        """The session's last messages, with what RESTORE will add if a turn was left open."""
        try:
            session = self._agent.sessions.get_or_create(f"{NAME}:{chat.id}")
            left_open = chat.status == "idle" and Checkpoint(session).exists()
            messages = session.messages + (Checkpoint(session).unsaved() if left_open else [])
        except (SessionError, OSError) as error:
            raise FrameError("unreadable", str(error)) from None
        shown = messages[-HISTORY_SHOWN:]
        return {"messages": list(map(to_dict, shown)), "earlier": len(messages) - len(shown)}

    def _on_event(self, event: RuntimeEvent) -> None:
        self._catch_up()
        if isinstance(event, RuntimeModelChanged):
            self.hub.model = event.model
            self.hub.broadcast(describe(event))
        elif event.session_key.startswith(f"{NAME}:"):
            self.hub.publish(event.session_key.removeprefix(f"{NAME}:"), describe(event))

    def _catch_up(self) -> None:
        """Forward what waits on the bus, for it happened earlier than whatever comes next.

        An event reaches us at once, but a reply stands in a queue. Without this, "idle" would
        overtake the reply and be given the lower number.
        """
        while not self._bus.outbound.empty():
            self._forward(self._bus.outbound.get_nowait())

    async def _pump(self) -> None:
        while True:
            self._forward(await self._bus.consume_outbound())

    def _forward(self, message: OutboundMessage | ProgressMessage) -> None:
        match message:
            case ProgressMessage(channel, chat_id, progress) if channel == NAME:
                self.hub.publish(chat_id, describe(progress))
            case OutboundMessage(channel, chat_id, content, streamed, failed) if channel == NAME:
                reply = {"content": content, "streamed": streamed, "failed": failed}
                self.hub.publish(chat_id, {"type": "reply"} | reply)
