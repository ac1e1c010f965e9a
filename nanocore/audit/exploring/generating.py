"""Draws a conversation from a seed."""

from collections.abc import Collection
from random import Random
from typing import Any

from nanocore.audit.exploring.conversation import (
    EVERY_FAULT,
    FAULTS,
    MAY_HAVE_CALLS,
    OF_CALLS,
    Conversation,
    ModelReply,
    ToolCall,
    UserMessage,
)

# Each pair is one name, to whatever replaces punctuation or keeps only a part of the key.
SESSIONS = [
    ("team:a_1", "team_a:1"),
    ("chat:7", "mail:7"),
    (f"chat:{'0' * 80}1", f"chat:{'0' * 80}2"),
]
FILL_THE_CONTEXT = ("user.long", "model.long_answer", "tool.long")
FLAGS = ("during_a_turn", "long_answer", "for_ever", "endless_calls")  # Each is a field.


def generate(seed: str, faults: Collection[str] = EVERY_FAULT, sessions: int = 2) -> Conversation:
    """Each case draws on only a few faults, so that the rare ones meet each other often."""
    random = Random(seed)
    share = random.choice([0.1, 0.2, 0.4])
    chosen = {fault for fault in EVERY_FAULT if random.random() < share}
    length = random.randint(3, 10)
    if random.random() < 0.08:  # Some bugs need a long chat that still fits.
        length, chosen = random.randint(12, 24), chosen.intersection(random.sample(EVERY_FAULT, 9))
    elif random.random() < 0.65:  # Or there would be few summaries for a fault to strike.
        chosen.update(random.sample(FILL_THE_CONTEXT, 2))
    draw = _Draw(random, chosen.intersection(faults))
    keys = random.choice(SESSIONS) if random.random() < 0.25 and sessions > 1 else ("main",)
    messages = [draw.message(random.choice(keys)) for _ in range(length)]
    return Conversation(tuple(messages), seed=random.randrange(100_000))


class _Draw:
    def __init__(self, random: Random, chosen: set[str]) -> None:
        self._random, self._chosen = random, chosen
        self._by_place: dict[str, list[Any]] = {
            where: [name for name in names if f"{where}.{name}" in chosen]
            for where, names in FAULTS.items()
        }

    def message(self, session: str) -> UserMessage:
        random = self._random
        replies = [self._reply() for _ in range(random.choice([0, 0, 0, 1, 1, 2, 3, 5]))]
        endless_calls = self._happens("model.endless_calls", 0.012)  # It takes many requests.
        can_repeat = bool(replies) and replies[-1].can_repeat and not endless_calls
        return UserMessage(
            session,
            self._fault("user", 0.4),
            self._happens("user.during_a_turn", 0.3),
            tuple(replies),
            self._happens("model.long_answer", 0.5),
            self._happens("model.for_ever", 0.5) and can_repeat,
            endless_calls,
            tuple(filter(None, (self._fault("summary", 0.5) for _ in range(2)))),
            tuple(name for name in self._by_place["stream"] if random.random() < 0.6),
        )

    def _reply(self) -> ModelReply:
        random, fault = self._random, self._fault("model", 0.45)
        has_calls = (
            not fault or fault in OF_CALLS or (fault in MAY_HAVE_CALLS and random.random() < 0.5)
        )
        calls = [
            ToolCall("pay" if random.random() < 0.4 else "read", self._fault("tool", 0.5))
            for _ in range(random.choice([1, 1, 1, 2, 3]) if has_calls else 0)
        ]
        breaks = fault in ("broken_off", "closed_early")
        breaks_at = round(random.random(), 3) if breaks else ModelReply.breaks_at
        return ModelReply(tuple(calls), fault, breaks_at)

    def _fault(self, where: str, chance: float) -> Any:
        names = [name for name in self._by_place[where] if name not in FLAGS]
        return self._random.choice(names) if names and self._random.random() < chance else ""

    def _happens(self, flag: str, chance: float) -> bool:
        return flag in self._chosen and self._random.random() < chance
