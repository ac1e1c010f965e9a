"""Exercise 14: a token budget. README.md has the task."""

from collections.abc import Sequence
from dataclasses import replace

from nanocore import Message, ToolMessage, UserMessage
from nanocore.messages import estimate_tokens

OMITTED = "[Omitted to save space.]"


class TokenBudget:
    """A history window whose messages come to at most `budget` estimated tokens."""

    def __init__(self, budget: int) -> None:
        self.budget = budget

    def __call__(self, history: Sequence[Message]) -> list[Message]:
        """The messages to send, oldest first."""
        raise NotImplementedError
