"""The part as it was handed out. Make your changes in jumbled_history.py."""

import asyncio
from collections import defaultdict
from typing import Any

from nanocore import AgentLoop, TurnContext
from nanocore.bus.events import InboundMessage


class ReminderLoop(AgentLoop):
    """The runtime, with a way for a scheduler to start a turn."""

    def __init__(self, *args: Any, **parts: Any) -> None:
        super().__init__(*args, **parts)
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def remind(self, session_key: str, text: str) -> None:
        """Run a turn in the session, and send its reply to the session's chat."""
        channel, _, chat_id = session_key.partition(":")
        ctx = TurnContext(InboundMessage(channel, "scheduler", chat_id, text), self._new_id())
        with self._logging():
            async with self._locks[session_key]:
                try:
                    await self.bus.publish_outbound(await self._process_message(ctx))
                finally:
                    await self.publisher.run_status_changed(session_key, "idle")
