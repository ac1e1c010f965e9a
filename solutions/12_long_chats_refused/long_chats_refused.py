"""Exercise 12: long chats are refused.

The suspect cuts by count alone. When the cut falls between a call and its results, the request
begins with a result that nobody asked for. Each turn moves the cut, so the fault comes and goes.
"""

from collections.abc import Callable, Sequence

from nanocore import AssistantMessage, Message, ToolCall, ToolMessage, UserMessage
from nanocore.workbook.lab import Evidence

Trim = Callable[[Sequence[Message], int], list[Message]]

# 1. Name the evidence


def find_evidence(evidence: Evidence) -> dict[str, int] | None:
    answered = [record.get("tool_call_id") for record in evidence.disk.session()]
    for turn in evidence.turns:
        first = turn.requests[0].messages[1]  # The system prompt comes before it.
        if isinstance(first, ToolMessage):
            return {"turn": turn.number, "line": answered.index(first.tool_call_id) + 1}
    return None


# 2. Write a test

HISTORY = [
    UserMessage("Oslo or Lima?"),
    AssistantMessage("", (ToolCall("c1", "weather", {}), ToolCall("c2", "weather", {}))),
    ToolMessage("Rain", "c1", "weather"),
    ToolMessage("Sun", "c2", "weather"),
    AssistantMessage("Lima."),
]


def test_results_go_when_their_call_goes(trim: Trim) -> None:
    assert trim(HISTORY, 3) == HISTORY[4:]


# 3. Fix it


def trim_history(history: Sequence[Message], limit: int) -> list[Message]:
    """The part of the history that the model is sent."""
    start = max(len(history) - limit, 0)
    while start < len(history) and isinstance(history[start], ToolMessage):
        start += 1  # Its call is outside the window.
    return list(history[start:])
