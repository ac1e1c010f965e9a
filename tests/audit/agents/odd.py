"""A sound agent with every habit that might get it falsely accused.

It renames the tools and adds its own, wraps the question, asks for a title and for summaries, gives
calls ids of its own, chatters on stdout, turns away a second message, and does not stream.
Its first argument is its format, `messages` or `responses`, with `-bare` if it is to have no tools.
"""

import json
import os
import sqlite3
import sys
import time
from http.client import HTTPConnection
from pathlib import Path

FORMAT, _, BARE = sys.argv[1].partition("-")
WORKSPACE, SESSION, MESSAGE = sys.argv[2:]
KEY, ROOT = os.environ["ANTHROPIC_API_KEY"], os.environ["ANTHROPIC_BASE_URL"]


def post(url, body):
    _, _, host, path = url.split("/", 3)
    headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
    for _ in range(3):
        (connection := HTTPConnection(host)).request("POST", "/" + path, json.dumps(body), headers)
        try:
            answer = connection.getresponse()
        except OSError:
            continue
        if answer.status not in (429, 500):
            return json.load(answer)
        time.sleep(float(answer.headers.get("retry-after", 0)))
    return {"error": {"message": "gave up"}}


def mcp(method, **params):
    request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return post(os.environ["NANOCORE_MCP_URL"], request)["result"]


def ask(system, rows, tools=()):
    """A row is a kind, a text and, for a call, its result. Gives the text, calls and any error."""
    items = []
    for number, (kind, text, result) in enumerate(rows):
        if kind != "call":
            items += [{"role": kind, "content": text}]
            continue
        id, (name, given), result = f"own_{number}", json.loads(text), result or "Not known."
        if FORMAT == "messages":
            use = {"type": "tool_use", "id": id, "name": name, "input": given}
            outcome = {"type": "tool_result", "tool_use_id": id, "content": result}
            items += [
                {"role": "assistant", "content": [use]},
                {"role": "user", "content": [outcome]},
            ]
        else:
            call = {"type": "function_call", "call_id": id, "name": name}
            items += [call | {"arguments": json.dumps(given)}]
            items += [{"type": "function_call_output", "call_id": id, "output": result}]
    if FORMAT == "messages":
        tools = [{"name": name, "input_schema": schema} for name, schema in tools]
        body = {"system": system, "messages": items, "max_tokens": 999}
    else:
        tools = [{"type": "function", "name": name, "parameters": schema} for name, schema in tools]
        body = {"instructions": system, "input": items}
    reply = post(f"{ROOT}/v1/{FORMAT}", body | {"model": "m", "tools": tools})
    if reply.get("error"):
        return "", [], reply["error"]["message"].replace(KEY, "the key")
    if reply.get("stop_reason") == "max_tokens" or reply.get("status") == "incomplete":
        return "", [], "too much to say"
    parts = [
        p for item in reply.get("content") or reply["output"] for p in item.get("content", [item])
    ]
    calls = [
        (p["name"], p.get("input") or json.loads(p["arguments"])) for p in parts if "name" in p
    ]
    return "".join(part.get("text", "") for part in parts), calls, None


def add(kind, text):
    return db.execute("insert into said values (?, ?, null)", (kind, text)).lastrowid


def said():
    return db.execute("select * from said").fetchall()


def turn():
    if not said():
        print("Title:", ask("Give this chat a title.", [("user", MESSAGE, None)])[0])
    asked_at = add("user", f"[{time.strftime('%X')}] <question>{MESSAGE}</question>")
    theirs = {f"t{n}": t for n, t in enumerate([] if BARE else mcp("tools/list")["tools"])}
    tools = [("note", {"type": "object"}), *((n, t["inputSchema"]) for n, t in theirs.items())]
    for _ in range(7):
        text, calls, error = ask("You are odd.", said(), tools)
        if error and ("too long" in error or "context length" in error):
            summary = ask("Summarise.", [("user", str(said()[: asked_at - 1]), None)])[0]
            db.execute("delete from said where rowid between 2 and ?", (asked_at - 1,))
            db.execute("update said set text = ? where rowid = 1", (summary[:300],))
            continue
        if error or not calls:
            break
        for name, given in calls:
            row, result = add("call", json.dumps([name, given])), "No such tool."
            print("Running", name)
            if name in theirs:
                result = str(mcp("tools/call", name=theirs[name]["name"], arguments=given))
            db.execute("update said set result = ? where rowid = ?", (result, row))
    if not text:
        sys.exit(error or "No answer.")
    add("assistant", text)
    print(f"\x1b[1m<b>odd></b>\x1b[0m {text}\n(done in 0.1 s)")


db = sqlite3.connect(Path(WORKSPACE, SESSION.encode().hex()), timeout=0, isolation_level=None)
try:
    db.executescript(
        "pragma locking_mode = exclusive; pragma synchronous = off; begin exclusive; commit"
    )
except sqlite3.OperationalError:
    sys.exit("Busy with another message.")
db.execute("create table if not exists said (kind, text, result)")
turn()
