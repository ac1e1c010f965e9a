"""Exercise 14: a token budget."""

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
        turns = split_turns(history)
        excess = estimate_tokens(history) - self.budget
        for turn in turns[:-1]:
            excess -= blank_results(turn, excess)
        while excess > 0 and len(turns) > 1:
            excess -= estimate_tokens(turns.pop(0))
        if turns:
            excess -= blank_results(turns[-1], excess)
        return [] if excess > 0 else [message for turn in turns for message in turn]


def split_turns(history: Sequence[Message]) -> list[list[Message]]:
    """The turns as new lists, which are ours to change."""
    turns: list[list[Message]] = []
    for message in history:
        if isinstance(message, UserMessage):
            turns.append([])
        turns[-1].append(message)
    return turns


def blank_results(turn: list[Message], wanted: int) -> int:
    """Blank results, oldest first, until `wanted` tokens are saved. Return how many were."""
    saved = 0
    for index, message in enumerate(turn):
        if saved >= wanted:
            break
        if isinstance(message, ToolMessage) and len(message.content) > len(OMITTED):
            turn[index] = replace(message, content=OMITTED)
            saved += estimate_tokens([message]) - estimate_tokens([turn[index]])
    return saved
