"""Exercise 02: a tool call."""

import json
from pathlib import Path

from nanocore import AgentHook, HookContext
from nanocore.workbook.lab import Turn

Rounds = list[list[tuple[str, str]]]

# Predict


def predict_request_sizes(history: int, rounds: Rounds) -> list[int]:
    sizes = [1 + history + 1]  # The system prompt, the history and the question.
    for calls in rounds:
        sizes.append(sizes[-1] + 1 + len(calls))
    return sizes


def predict_stored_roles(rounds: Rounds) -> list[str]:
    roles = ["user"]
    for calls in rounds:
        roles += ["assistant"] + ["tool" for _, fate in calls]
    return [*roles, "assistant"]


def predict_tools(rounds: Rounds) -> dict[str, list[str]]:
    calls = [call for calls in rounds for call in calls]
    return {
        "ran": [name for name, fate in calls if fate in ("works", "raises")],
        "used": [name for name, fate in calls if fate == "works"],
    }


# Observe


class IterationLog(AgentHook):
    def __init__(self) -> None:
        self.rows: list[dict] = []

    async def after_iteration(self, context: HookContext) -> None:
        self.rows.append(
            {
                "iteration": context.iteration,
                "calls": [result.call.id for result in context.tool_results],
                "failed": [result.call.id for result in context.tool_results if not result.ok],
            }
        )


def pair_calls(records: list[dict]) -> list[dict]:
    results = {r["tool_call_id"]: r["content"] for r in records if r.get("role") == "tool"}
    calls = [call for record in records for call in record.get("tool_calls", [])]
    return [
        {
            "id": call["id"],
            "tool": call["function"]["name"],
            "arguments": json.loads(call["function"]["arguments"]),
            "result": results.get(call["id"]),
        }
        for call in calls
    ]


def milestones(turn: Turn) -> dict[str, str | None]:
    before = len(turn.snapshots["RESTORE"]["session"].messages)

    def added(ctx: dict) -> list[str]:
        return [message.role for message in ctx["session"].messages[before:]]

    def first(condition) -> str | None:
        return next((state for state, ctx in turn.snapshots.items() if condition(ctx)), None)

    return {
        "question_stored": first(lambda ctx: "user" in added(ctx)),
        "reply_stored": first(lambda ctx: added(ctx)[-1:] == ["assistant"]),
        "reply_ready": first(lambda ctx: ctx["outbound"] is not None),
    }


def files_holding(workspace: Path, text: str) -> list[str]:
    files = (path for path in workspace.rglob("*") if path.is_file())
    holders = (path for path in files if text.encode() in path.read_bytes())
    return sorted(path.relative_to(workspace).as_posix() for path in holders)
