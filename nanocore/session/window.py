"""A history window picks the stored messages that the model gets to see."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from nanocore.messages import Message, UserMessage, append_message
from nanocore.pairing import repair

# Takes the stored history, oldest first, and must return a list that is valid in a request.
HistoryWindow = Callable[[Sequence[Message]], list[Message]]


def whole_history(history: Sequence[Message]) -> list[Message]:
    """The default: all that no summary stands for, so each request begins as the last one did."""
    messages: list[Message] = []
    for message in repair(history):
        append_message(messages, message)
    return messages


@dataclass(frozen=True)
class RecentMessages:
    """At most the last `limit` stored messages, beginning at a user's message.

    A cut anywhere else could fall between a call and its result. If the last turn alone is too
    long, the window holds its question and as much of its end as fits. What slides out is
    forgotten, and once it slides no request begins as the last one did.
    """

    limit: int = 120

    def __call__(self, history: Sequence[Message]) -> list[Message]:
        recent = history[max(len(history) - self.limit, 0) :]
        starts = (i for i, message in enumerate(recent) if isinstance(message, UserMessage))
        if (start := next(starts, None)) is not None:
            return repair(recent[start:])
        question = next((m for m in reversed(history) if isinstance(m, UserMessage)), None)
        return repair([question, *recent[1:]] if question and recent else recent)
