"""Exercise 18: jumbled history.

`remind` took a lock of its own. That kept reminders from overlapping each other, but not from
overlapping a user's turn, which takes the lock in `_session_locks`.
"""

import pytest

from nanocore import AgentLoop, TurnContext
from nanocore.bus.events import InboundMessage
from nanocore.log import Entry
from nanocore.workbook import lab
from nanocore.workbook.lab import Do, Hold, Release, Scenario, Send

# 1. Name the evidence


def first_out_of_place(entries: list[Entry]) -> int | None:
    stored = [
        (index, entry.scope("nanocore.session.key"), entry.scope("nanocore.turn.id"))
        for index, entry in enumerate(entries)
        if entry.event == "nanocore.message.stored"
    ]
    last_of_turn = {turn: index for index, _, turn in stored}
    latest_turn: dict[str | None, str | None] = {}
    for index, session, turn in stored:
        previous = latest_turn.get(session, turn)
        if previous != turn and last_of_turn[previous] > index:
            return index
        latest_turn[session] = turn
    return None


# 2. Write a test


@pytest.fixture
def loop_class() -> type[AgentLoop]:
    return ReminderLoop


def test_a_reminder_waits_for_the_running_turn(loop_class: type[AgentLoop]) -> None:
    steps = [
        Hold("model:1"),
        Send("Question", "web:1"),
        Do(lambda agent: agent.remind("web:1", "Reminder")),
        Release("model:1"),
    ]
    evidence = lab.run(Scenario(model=["Answer", "Noted"], steps=steps), agent=loop_class)

    stored = [record["content"] for record in evidence.disk.session("web:1") if "role" in record]
    assert stored == ["Question", "Answer", "Reminder", "Noted"]


# 3. Fix it


class ReminderLoop(AgentLoop):
    """The runtime, with a way for a scheduler to start a turn."""

    async def remind(self, session_key: str, text: str) -> None:
        """Run a turn in the session, and send its reply to the session's chat."""
        channel, _, chat_id = session_key.partition(":")
        ctx = TurnContext(InboundMessage(channel, "scheduler", chat_id, text), self._new_id())
        with self._logging():
            async with self._session_locks[session_key]:
                try:
                    await self.bus.publish_outbound(await self._process_message(ctx))
                finally:
                    await self.publisher.run_status_changed(session_key, "idle")
