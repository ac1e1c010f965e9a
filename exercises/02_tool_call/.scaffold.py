"""Exercise 02: a tool call. README.md has the task."""

import json
from pathlib import Path

from nanocore import AgentHook, HookContext
from nanocore.workbook.lab import Turn

Rounds = list[list[tuple[str, str]]]

# Predict


def predict_request_sizes(history: int, rounds: Rounds) -> list[int]:
    """The number of messages in each request, counting the system prompt."""
    raise NotImplementedError


def predict_stored_roles(rounds: Rounds) -> list[str]:
    """The role of each message that the turn adds to the session file."""
    raise NotImplementedError


def predict_tools(rounds: Rounds) -> dict[str, list[str]]:
    """The tools whose code "ran", and those that count as "used"."""
    raise NotImplementedError


# Observe


class IterationLog(AgentHook):
    """Adds a row to `rows` for each iteration. Override the callback that suits."""

    def __init__(self) -> None:
        self.rows: list[dict] = []


def pair_calls(records: list[dict]) -> list[dict]:
    """Each call in a session file, with its result."""
    raise NotImplementedError


def milestones(turn: Turn) -> dict[str, str | None]:
    """The states in which the question was stored, and the reply stored and made ready."""
    raise NotImplementedError


def files_holding(workspace: Path, text: str) -> list[str]:
    """The files under the workspace that contain the text."""
    raise NotImplementedError
