import json

from nanocore import TurnProbe

LOCK_TAKEN_IN = "AgentLoop.process_direct"


def is_command(text):
    return text[:1] == "/" and text[1:] in ("help", "new", "status", "model", "stop")


def walk(message, fails_in):
    states, events = [], []
    for state in ("RESTORE", "COMPACT", "COMMAND", "BUILD", "RUN", "SAVE", "RESPOND"):
        states.append(state)
        if state == fails_in or (state == "COMMAND" and is_command(message)):
            break
        if state in ("RESTORE", "RUN"):
            events.append("started" if state == "RESTORE" else "running")
    return states, (*events, "idle")


def predict_states(message, fails_in):
    return walk(message, fails_in)[0]


def predict_events(message, fails_in):
    return walk(message, fails_in)[1]


def predict_request(earlier, message):
    backwards = [("user", message)]
    for text, reply in reversed(earlier):
        if text == "/new":
            break
        if not is_command(text):
            backwards += [("assistant", reply), ("user", text)]
    return backwards[::-1]


class ContextTable(TurnProbe):
    def __init__(self):
        self.rows = []

    def after_state(self, ctx):
        row = {n: len(getattr(ctx, n)) for n in ("history", "initial_messages", "all_messages")}
        row.update(state=ctx.trace[-1].state.name, final_content=ctx.final_content)
        self.rows.append(row | {"has_outbound": bool(ctx.outbound)})


def path_to(calls, name):
    names = [call.name for call in calls]
    if name not in names:
        return []
    latest = {call.depth: call.name for call in calls[: names.index(name) + 1]}
    return [latest[depth] for depth in range(calls[names.index(name)].depth + 1)]


def last_turn(workspace, key):
    turn = []
    for path in filter(lambda path: path.is_file(), (workspace / "sessions").iterdir()):
        with path.open(encoding="utf-8") as lines:
            if json.loads(next(lines))["key"] != key:
                continue
            for record in map(json.loads, lines):
                if record.get("role") == "user":
                    turn = []
                if record.get("_type") != "metadata":
                    turn.append((record["role"], record["content"]))
    return turn
