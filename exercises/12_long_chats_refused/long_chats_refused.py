"""Exercise 12: long chats are refused. README.md has the task."""

from collections.abc import Callable, Sequence

from nanocore import AssistantMessage, Message, ToolCall, ToolMessage, UserMessage
from nanocore.workbook.lab import Evidence

Trim = Callable[[Sequence[Message], int], list[Message]]

# 1. Name the evidence


def find_evidence(evidence: Evidence) -> dict[str, int] | None:
    """The first "turn" that the window spoiled, and the "line" of the message at fault."""
    raise NotImplementedError


# 2. Write a test


def test_the_incident(trim: Trim) -> None:
    """Fails on the suspect, and passes on a window that keeps the contract."""
    raise NotImplementedError


# 3. Fix it


def trim_history(history: Sequence[Message], limit: int) -> list[Message]:
    """The part of the history that the model is sent."""
    surplus = max(len(history) - limit, 0)
    return list(history[surplus:])
