"""Exercise 01: a turn without tools. README.md has the task."""

import json
from pathlib import Path

from nanocore import TurnContext, TurnProbe

# Predict


def predict_states(message: str, fails_in: str | None) -> list[str]:
    """The names of the states in the turn's trace."""
    raise NotImplementedError


def predict_events(message: str, fails_in: str | None) -> list[str]:
    """The turn's runtime events, as "started", "running" and "idle"."""
    raise NotImplementedError


def predict_request(earlier: list[tuple[str, str]], message: str) -> list[list[str]]:
    """The [role, content] pairs that the model is sent, without the system prompt."""
    raise NotImplementedError


LOCK_TAKEN_IN = ""


# Observe


class ContextTable(TurnProbe):
    """Adds a row to `rows` after each state."""

    def __init__(self) -> None:
        self.rows: list[dict] = []

    def after_state(self, ctx: TurnContext) -> None:
        raise NotImplementedError


def path_to(calls: list, name: str) -> list[str]:
    """The functions that lead to the first call of `name`, outermost first."""
    raise NotImplementedError


def last_turn(workspace: Path, key: str) -> list[list[str]]:
    """The [role, content] pairs of the session's last turn, read from its file."""
    raise NotImplementedError
