"""Exercise 18: jumbled history. README.md has the task."""

import asyncio
from collections import defaultdict
from typing import Any

import pytest

from nanocore import AgentLoop, TurnContext
from nanocore.bus.events import InboundMessage
from nanocore.log import Entry
from nanocore.workbook import lab
from nanocore.workbook.lab import Do, Hold, Release, Reply, Scenario, Send

# 1. Name the evidence


def first_out_of_place(entries: list[Entry]) -> int | None:
    """The index of the first entry that stores a message among those of another turn."""
    raise NotImplementedError


# 2. Write a test


@pytest.fixture
def loop_class() -> type[AgentLoop]:
    """What your tests get under plain pytest. The check gives them other classes."""
    return ReminderLoop


def test_the_session_stays_a_conversation(loop_class: type[AgentLoop]) -> None:
    """Stage the incident with `lab.run(scenario, agent=loop_class)`, and assert what should be."""
    raise NotImplementedError


# 3. Fix it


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
