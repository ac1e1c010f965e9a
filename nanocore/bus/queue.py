"""Two queues that keep channels and the agent from knowing each other."""

import asyncio
from collections.abc import Iterable

from nanocore.bus.events import InboundMessage, OutboundMessage, Progress, ProgressMessage


class MessageBus:
    """Channels publish inbound and consume outbound. `AgentLoop.run` does the reverse."""

    def __init__(self) -> None:
        self.inbound: asyncio.Queue[InboundMessage] = asyncio.Queue()
        self.outbound: asyncio.Queue[OutboundMessage | ProgressMessage] = asyncio.Queue()

    async def publish_inbound(self, message: InboundMessage) -> None:
        await self.inbound.put(message)

    async def consume_inbound(self) -> InboundMessage:
        return await self.inbound.get()

    async def publish_outbound(self, message: OutboundMessage | ProgressMessage) -> None:
        await self.outbound.put(message)

    async def publish_progress(self, msg: InboundMessage, progress: Progress) -> None:
        await self.publish_outbound(ProgressMessage(msg.channel, msg.chat_id, progress))

    async def consume_outbound(self) -> OutboundMessage | ProgressMessage:
        return await self.outbound.get()

    def take_inbound(self) -> list[InboundMessage]:
        """Consume every message that is waiting."""
        return [self.inbound.get_nowait() for _ in range(self.inbound.qsize())]

    def put_back(self, messages: Iterable[InboundMessage]) -> None:
        """Return consumed messages to the front of the queue, ahead of any that came later."""
        for message in (*messages, *self.take_inbound()):
            self.inbound.put_nowait(message)
