"""Exercise 19: what survives. README.md has the task."""

import json

from nanocore.log import Entry

Rounds = list[tuple[str, list[str]]]  # Each is ("together" or "in turn", the tools' names).
STATES = ["RESTORE", "COMPACT", "COMMAND", "BUILD", "RUN", "SAVE", "RESPOND"]

# Predict


def predict_crash(rounds: Rounds, point: str) -> dict[str, list[str]]:
    """The labels in the "session" file and the "checkpoint" after a crash at the point."""
    raise NotImplementedError


def predict_restored(rounds: Rounds, point: str) -> list[str]:
    """The labels in the session file after that crash and the next RESTORE."""
    raise NotImplementedError


def predict_stop(rounds: Rounds, point: str) -> list[str]:
    """The labels in the session file after a /stop at the point."""
    raise NotImplementedError


# Observe


def post_mortem(checkpoint: bytes) -> dict[str, str | list[str]]:
    """What the turn was "waiting_for", and the tools that are "done" and "in_doubt"."""
    raise NotImplementedError


def died_in(entries: list[Entry]) -> dict[str, str]:
    """The state that each killed turn was in, by the turn's id."""
    raise NotImplementedError
