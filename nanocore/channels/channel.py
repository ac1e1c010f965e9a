"""Joins a hub to the runtime: messages go onto the bus, and what comes back into envelopes."""

import asyncio

from nanocore.agent.loop import AgentLoop
from nanocore.bus.events import InboundMessage, OutboundMessage, ProgressMessage
from nanocore.bus.runtime_events import RuntimeEvent, RuntimeModelChanged
from nanocore.channels.chat import Client
from nanocore.channels.frames import describe
from nanocore.channels.hub import Hub

NAME = "websocket"  # So chat `main` is the session `websocket:main`.


class Channel:
    """A whole gateway but for the sockets. It must be the only consumer of `bus.outbound`."""

    def __init__(self, agent: AgentLoop, hub: Hub | None = None) -> None:
        self.hub = hub or Hub()
        self.hub.model = agent.model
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
