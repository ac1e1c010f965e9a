import json

STATES = ["RESTORE", "COMPACT", "COMMAND", "BUILD", "RUN", "SAVE", "RESPOND"]


def written(rounds, point):
    """Play the turn as a list of points and messages, and cut it at the point."""
    story = [*(f"state:{state}" for state in STATES[:4]), "question", "state:RUN", "model:1"]
    for number, (how, names) in enumerate(rounds, 2):
        if how == "together":
            names = sorted(names, key=lambda name: point == f"tool:{name}")
        story += ["calls", *(f"{kind}:{name}" for name in names for kind in ("tool", "result"))]
        story.append(f"model:{number}")
    story += ["answer", "state:SAVE", "state:RESPOND"]
    return [x for x in story[: story.index(point)] if not x.startswith(("state", "model", "tool"))]


def predict_crash(rounds, point):
    messages = written(rounds, point)
    saved = point == "state:RESPOND"
    return {"session": messages if saved else messages[:1], "checkpoint": [] if saved else messages}


def predict_stop(rounds, point):
    messages = written(rounds, point)
    stored = messages[:1]
    for _, names in rounds[: messages.count("calls")]:
        stored.append("calls")
        stored += [("result:" if f"result:{n}" in messages else "stand-in:") + n for n in names]
    return stored + ["answer"] * ("answer" in messages)


def predict_restored(rounds, point):
    stored = predict_stop(rounds, point)
    return stored + ["note"] * (len(stored) == 1)


def post_mortem(checkpoint):
    names, open_calls, waiting_for = {}, {}, "model"
    for record in map(json.loads, checkpoint.split(b"\n")[1:-1]):
        for call in record.get("tool_calls") or ():
            names[call["id"]] = open_calls[call["id"]] = call["function"]["name"]
        open_calls.pop(record.get("tool_call_id"), None)
        waiting_for = "tools" if open_calls else {"assistant": "save"}.get(record["role"], "model")
    done = [name for id, name in names.items() if id not in open_calls]
    return {"waiting_for": waiting_for, "done": done, "in_doubt": list(open_calls.values())}


def died_in(entries):
    def turns(event):
        return {e.scope("nanocore.turn.id"): e.fields for e in entries if e.event == event}

    last = turns("nanocore.state.finished")
    killed = turns("nanocore.turn.started").keys() - turns("nanocore.turn.finished").keys()
    return {t: STATES[STATES.index(last[t]["state"]) + 1 if t in last else 0] for t in killed}
