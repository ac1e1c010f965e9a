"""The classes that your tests are run on. Reading this spoils the exercise."""

from contextlib import nullcontext
from dataclasses import replace

import suspect


def subject(*, sound: bool, rewritten: bool = False) -> type[suspect.ReminderLoop]:
    """All subjects have the same bases, methods and attributes. Only what they do differs."""

    class Subject(suspect.ReminderLoop):
        async def remind(self, session_key, text):
            if rewritten:
                channel, _, chat_id = session_key.partition(":")
                reply = await super().process_direct(text, session_key)
                await self.bus.publish_outbound(replace(reply, channel=channel, chat_id=chat_id))
                return
            gate = self._session_locks[session_key]
            async with gate if sound else nullcontext():
                await super().remind(session_key, text)

    return Subject
