"""When a history outgrows its budget, the model summarises the oldest turns.

Nothing is deleted. A new metadata line holds the summary and says how many messages it stands
for, and from then on BUILD sends the summary in their place.
"""

import json
from collections.abc import Sequence

from nanocore import log
from nanocore.clock import Clock
from nanocore.messages import (
    CHARS_PER_TOKEN,
    Message,
    SystemMessage,
    UserMessage,
    estimate_tokens,
    to_dict,
)
from nanocore.providers.base import LLMProvider, LLMRequest, ProviderError, Usage
from nanocore.providers.retry import chat_with_retry
from nanocore.session.manager import SessionManager
from nanocore.session.session import Session

INSTRUCTION = SystemMessage(
    "Summarise this conversation for an assistant who must carry it on. Keep names, facts, "
    "decisions and unfinished work. Reply with the summary alone."
)


class Compactor:
    def __init__(
        self, provider: LLMProvider, sessions: SessionManager, budget: int, clock: Clock
    ) -> None:
        self._provider = provider
        self._sessions = sessions
        self._budget = budget
        self._clock = clock

    async def compact(self, session: Session, model: str) -> Usage:
        """Summarise if need be, and return what that cost. After a failure, nothing changes."""
        if session.history_tokens <= self._budget:
            return Usage()
        old = session.history[: find_cut(session.history, self._budget)]
        request = LLMRequest(model, (INSTRUCTION, self._transcript(session.summary, old)))
        try:
            response = await chat_with_retry(self._provider, request, clock=self._clock)
        except ProviderError as error:
            log.warn("nanocore.compact.failed", f"No summary, so the history stays: {error}")
            return Usage()
        if response.finish_reason == "stop" and (summary := response.content.strip()):
            covered = session.last_consolidated + len(old)
            self._sessions.save_metadata(session, {"summary": summary}, covered)
            report = f"Summarised {len(old)} messages"
            log.info("nanocore.compact.finished", report, messages=len(old))
        else:
            log.warn("nanocore.compact.failed", "The summary was empty or cut off")
        return response.usage

    def _transcript(self, summary: str, messages: Sequence[Message]) -> UserMessage:
        lines = [f"Summary so far: {summary}"] if summary else []
        lines += [json.dumps(to_dict(message), ensure_ascii=False) for message in messages]
        text = "\n".join(lines)
        # One enormous turn must not make a request that can never succeed.
        half = max(self._budget, 1_000) * CHARS_PER_TOKEN
        if len(text) > 2 * half:
            text = f"{text[:half]}\n[...]\n{text[-half:]}"
        return UserMessage(text)


def find_cut(history: Sequence[Message], budget: int) -> int:
    """How many of the oldest messages to summarise.

    The cut falls just before a user's message, so it never parts a call from its result. It is
    the first that leaves half the budget free, or that takes as much as one request should hold.
    """
    total, taken = estimate_tokens(history), 0
    for index, message in enumerate(history):
        enough = total - taken <= budget // 2 or taken >= budget
        if index and enough and isinstance(message, UserMessage):
            return index
        taken += estimate_tokens([message])
    return len(history)
