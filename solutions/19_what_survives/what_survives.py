"""Exercise 19: what survives."""

import json
from contextlib import suppress

from nanocore.log import Entry

Rounds = list[tuple[str, list[str]]]  # Each is ("together" or "in turn", the tools' names).
STATES = ["RESTORE", "COMPACT", "COMMAND", "BUILD", "RUN", "SAVE", "RESPOND"]

# Predict


def so_far(rounds: Rounds, point: str) -> list[str]:
    """The turn's messages at the point, with a stand-in wherever a result is missing."""
    kind, _, where = point.partition(":")
    if kind == "state" and where in STATES[:4]:
        return []
    labels = ["question"]
    for number, (how, names) in enumerate(rounds, start=1):
        if point in ("state:RUN", f"model:{number}"):
            return labels
        missing = []
        if kind == "tool" and where in names:
            missing = [where] if how == "together" else names[names.index(where) :]
        labels += ["calls", *(f"stand-in:{n}" if n in missing else f"result:{n}" for n in names)]
        if missing:
            return labels
    return [*labels, "answer"] if where in ("SAVE", "RESPOND") else labels


def predict_crash(rounds: Rounds, point: str) -> dict[str, list[str]]:
    real = [label for label in so_far(rounds, point) if not label.startswith("stand-in")]
    if point == "state:RESPOND":
        return {"session": real, "checkpoint": []}
    return {"session": real[:1], "checkpoint": real}


def predict_restored(rounds: Rounds, point: str) -> list[str]:
    labels = so_far(rounds, point)
    return [*labels, "note"] if labels == ["question"] else labels


def predict_stop(rounds: Rounds, point: str) -> list[str]:
    return so_far(rounds, point)  # A lone question gets its note only at the next RESTORE.


# Observe


def post_mortem(checkpoint: bytes) -> dict[str, str | list[str]]:
    records = []
    for line in checkpoint.splitlines():
        with suppress(ValueError):  # Both bad JSON and bad UTF-8 are a ValueError.
            records.append(json.loads(line))
    calls = [call for record in records for call in record.get("tool_calls", [])]
    answered = {record.get("tool_call_id") for record in records}
    done = [call["function"]["name"] for call in calls if call["id"] in answered]
    in_doubt = [call["function"]["name"] for call in calls if call["id"] not in answered]
    waiting_for = "save" if records[-1]["role"] == "assistant" else "model"
    return {"waiting_for": "tools" if in_doubt else waiting_for, "done": done, "in_doubt": in_doubt}


def died_in(entries: list[Entry]) -> dict[str, str]:
    states_finished = {}
    for entry in entries:
        turn = entry.scope("nanocore.turn.id")
        if entry.event == "nanocore.turn.started":
            states_finished[turn] = 0
        elif entry.event == "nanocore.state.finished":
            states_finished[turn] += 1
        elif entry.event == "nanocore.turn.finished":
            del states_finished[turn]
    return {turn: STATES[count] for turn, count in states_finished.items()}
