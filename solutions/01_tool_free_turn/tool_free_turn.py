"""Exercise 01: a turn without tools."""

import json
from pathlib import Path

from nanocore import TurnContext, TurnProbe

STATES = ["RESTORE", "COMPACT", "COMMAND", "BUILD", "RUN", "SAVE", "RESPOND"]
COMMANDS = {"/help", "/new", "/status", "/model", "/stop"}

# Predict


def predict_states(message: str, fails_in: str | None) -> list[str]:
    route = STATES[:3] if message in COMMANDS else STATES
    # The state that fails still gets its entry.
    return route[: route.index(fails_in) + 1] if fails_in in route else route


def predict_events(message: str, fails_in: str | None) -> list[str]:
    handled = [state for state in predict_states(message, fails_in) if state != fails_in]
    announced = {"RESTORE": "started", "RUN": "running"}
    # "idle" comes from a `finally`, so it is always there.
    return [announced[state] for state in handled if state in announced] + ["idle"]


def predict_request(earlier: list[tuple[str, str]], message: str) -> list[list[str]]:
    history = []
    for text, reply in earlier:
        if text == "/new":
            history = []
        elif text not in COMMANDS:
            history += [["user", text], ["assistant", reply]]
    return [*history, ["user", message]]


LOCK_TAKEN_IN = "process_direct"


# Observe


class ContextTable(TurnProbe):
    def __init__(self) -> None:
        self.rows: list[dict] = []

    def after_state(self, ctx: TurnContext) -> None:
        self.rows.append(
            {
                "state": ctx.state.name,
                "history": len(ctx.history),
                "initial_messages": len(ctx.initial_messages),
                "all_messages": len(ctx.all_messages),
                "final_content": ctx.final_content,
                "has_outbound": ctx.outbound is not None,
            }
        )


def path_to(calls: list, name: str) -> list[str]:
    stack: list[str] = []
    for call in calls:
        stack = [*stack[: call.depth], call.name]
        if call.name == name:
            return stack
    return []


def last_turn(workspace: Path, key: str) -> list[list[str]]:
    for path in (workspace / "sessions").glob("*.jsonl"):
        records = [json.loads(line) for line in path.read_bytes().splitlines()]
        if records[0]["key"] == key:
            messages = [[r["role"], r["content"]] for r in records if "role" in r]
            questions = [i for i, (role, _) in enumerate(messages) if role == "user"]
            return messages[questions[-1] :] if questions else []
    return []
