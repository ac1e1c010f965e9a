"""When a history outgrows its budget, the model summarises the oldest turns.

Nothing is deleted. A new metadata line holds the summary and says how many messages it stands
for, and from then on BUILD sends the summary in their place.
"""

import json
import math
from collections.abc import Iterator, Sequence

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
from nanocore.tools.oversize import shorten_text

INSTRUCTION = SystemMessage(
    "Summarise this conversation for an assistant who must carry it on. Keep names, facts, "
    "decisions and unfinished work. Reply with the summary alone."
)
MIN_PIECE_CHARS = 200
MAX_PIECES_PER_MESSAGE = 40  # Or one endless paste could cost thousands of requests.
SHORT_SUMMARY_CHARS = 2_000  # A longer summary must be shorter than what it stands for.


class Compactor:
    """`budget` is in tokens, and `limit` in messages."""

    def __init__(
        self,
        provider: LLMProvider,
        sessions: SessionManager,
        budget: int,
        clock: Clock,
        limit: float = math.inf,
    ) -> None:
        self._provider, self._sessions, self._clock = provider, sessions, clock
        self._budget, self._limit = budget, limit
        self._piece_chars = max(budget, 1_000) * CHARS_PER_TOKEN * 3 // 2

    def is_due(self, session: Session) -> bool:
        return session.history_tokens > self._budget or len(session.history) > self._limit

    async def compact(self, session: Session, model: str, count: int | None = None) -> Usage:
        """Summarise the oldest `count` messages, or enough of them, and return what that cost."""
        if count is None:
            due = self.is_due(session)
            count = find_cut(session.history, self._budget, self._limit) if due else 0
        costs: list[Usage] = []
        try:
            # Nearly always one batch. A long backlog takes several, once, and each is kept.
            for batch in _batches(session.history[:count], self._piece_chars):
                summary = await self._summarise(session.summary, "\n".join(batch), model, costs)
                covered = session.last_consolidated + len(batch)
                self._sessions.save_metadata(session, {"summary": summary}, covered)
                report = f"Summarised {len(batch)} messages"
                log.info("nanocore.compact.finished", report, messages=len(batch))
        except ProviderError as error:
            log.warn("nanocore.compact.failed", f"No summary, so the history stays: {error}")
        return sum(costs, Usage())

    async def _summarise(self, summary: str, text: str, model: str, costs: list[Usage]) -> str:
        """Work all of the text into the summary, in pieces that the model will take."""
        size = self._piece_chars
        while text:
            so_far = f"Summary so far: {summary}\n" if summary else ""
            request = LLMRequest(model, (INSTRUCTION, UserMessage(so_far + text[:size])))
            try:
                response = await chat_with_retry(self._provider, request, clock=self._clock)
            except ProviderError as error:
                size = min(size, len(so_far + text)) // 2
                if not error.is_overflow or size < MIN_PIECE_CHARS:
                    raise
                if len(summary) > size:  # It leaves too little room, so it is summarised too.
                    summary, text = "", so_far + text
                keep = size * MAX_PIECES_PER_MESSAGE
                text = "\n".join(shorten_text(line, keep) for line in text.split("\n"))
                continue
            costs.append(response.usage)
            summary, text = response.content.strip(), text[size:]
            if response.finish_reason != "stop" or not summary:
                raise ProviderError("the summary was empty or cut off")
            if len(summary) > max(len(request.messages[-1].content), SHORT_SUMMARY_CHARS):
                raise ProviderError("the summary was longer than what it stands for")
        return summary


def find_cut(history: Sequence[Message], budget: int, limit: float = math.inf) -> int:
    """How many of the oldest messages to summarise, so as to leave half of each allowance free.

    The cut falls just before a user's message, so it never parts a call from its result.
    """
    cut, tokens = len(history), 0
    for index in range(len(history) - 1, 0, -1):
        tokens += estimate_tokens([history[index]])
        if tokens > budget // 2 or len(history) - index > limit / 2:
            break
        if isinstance(history[index], UserMessage):
            cut = index
    return cut


def _batches(messages: Sequence[Message], chars: int) -> Iterator[list[str]]:
    """The messages as lines of JSON, in runs of whole turns that mostly fit in `chars`."""
    lines, size = list[str](), 0
    for message in messages:
        if size > chars * 3 // 4 and isinstance(message, UserMessage):
            yield lines
            lines, size = [], 0
        lines.append(json.dumps(to_dict(message), ensure_ascii=False))
        size += len(lines[-1]) + 1
    if lines:
        yield lines
