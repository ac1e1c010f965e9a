"""Exercise 17: tool batches. README.md has the task."""

from nanocore import AgentHook, HookContext, ToolCall
from nanocore.log import Entry
from nanocore.tools.base import ToolResult

Calls = list[tuple[str, str, int]]  # Each is (id, kind, milliseconds).

# Predict


def predict_batches(calls: Calls) -> list[list[str]]:
    """The ids in each batch."""
    raise NotImplementedError


def predict_times(calls: Calls) -> dict[str, list[int]]:
    """When each call starts and ends, in milliseconds after the reply."""
    raise NotImplementedError


def predict_orders(calls: Calls) -> dict[str, list[str]]:
    """The ids in the order in which they are "finished", and in which they are "stored"."""
    raise NotImplementedError


def predict_request(model_ms: int, rounds: list[Calls], sent_at: int) -> int | None:
    """The number of the turn's first request to hold a message sent at `sent_at`, if any does."""
    raise NotImplementedError


# Observe


class BatchLog(AgentHook):
    """Gathers each session's batches in `batches`. Override the callbacks that suit."""

    def __init__(self) -> None:
        self.batches: dict[str, list[list[str]]] = {}


def tool_time(entries: list[Entry], key: str) -> dict[str, int]:
    """One session's "work_ms" and "wall_ms"."""
    raise NotImplementedError
