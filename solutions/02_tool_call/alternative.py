import json
import os
from itertools import chain
from pathlib import Path

from nanocore import AgentHook


def predict_stored_roles(rounds):
    middle = "".join("assistant " + "tool " * len(calls) for calls in rounds)
    return f"user {middle}assistant".split()


def predict_request_sizes(history, rounds):
    return [history + len(predict_stored_roles(rounds[:n])) for n in range(len(rounds) + 1)]


def predict_tools(rounds):
    tools = {"ran": [], "used": []}
    for name, fate in chain.from_iterable(rounds):
        for key in {"works": ("ran", "used"), "raises": ("ran",)}.get(fate, ()):
            tools[key].append(name)
    return tools


class IterationLog(AgentHook):
    def __init__(self):
        self.rows = []

    async def before_iteration(self, context):
        self.rows.append({"iteration": len(self.rows), "calls": [], "failed": []})

    async def on_tool_end(self, context, result):
        self.rows[-1]["calls"].append(result.call.id)
        if not result.ok:
            self.rows[-1]["failed"].append(result.call.id)


def pair_calls(records):
    pairs = {}
    for record in records:
        for call in record.get("tool_calls") or ():
            name, text = call["function"]["name"], call["function"]["arguments"]
            pairs[call["id"]] = {"tool": name, "arguments": json.loads(text), "result": None}
        if "tool_call_id" in record:
            pairs[record["tool_call_id"]]["result"] = record["content"]
    return [{"id": id, **pair} for id, pair in pairs.items()]


def milestones(turn):
    found = {"question_stored": None, "reply_stored": None, "reply_ready": None}
    sizes = {state: len(ctx["session"].messages) for state, ctx in turn.snapshots.items()}
    for state in reversed(turn.states):
        if sizes[state] > sizes["RESTORE"]:
            found["question_stored"] = state
        if sizes[state] > sizes["RESTORE"] + 1:
            found["reply_stored"] = state
        if turn.snapshots[state]["outbound"]:
            found["reply_ready"] = state
    return found


def files_holding(workspace, text):
    paths = [Path(folder, name) for folder, _, names in os.walk(workspace) for name in names]
    holders = [path for path in paths if text in path.read_text(encoding="utf-8")]
    return sorted("/".join(path.relative_to(workspace).parts) for path in holders)
