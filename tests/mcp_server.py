"""An MCP server over stdio with bad habits. It uses no SDK, so it starts at once."""

import json
import os
import subprocess
import sys
import threading

HABIT = sys.argv[1] if sys.argv[1:] else ""
NAMES = ["files.read", "files read", "x" * 80, "pid", "die", "ignore", "freeze", "give", "env"]


def answer(method, params):
    if method == "initialize":
        about = {"serverInfo": {"name": "odd", "version": "1"}, "capabilities": {"tools": {}}}
        return about | {"protocolVersion": params["protocolVersion"]}
    if method == "tools/list" and HABIT == "pages":  # The test gives the page for each cursor.
        return json.loads(sys.argv[2])[params.get("cursor", "first")]
    if method == "tools/list":
        at = 0 if HABIT == "endless" else int(params.get("cursor", 0))
        tools = [{"name": name, "inputSchema": {"type": "object"}} for name in NAMES[at : at + 2]]
        return {"tools": tools} | ({"nextCursor": str(at + 2)} if at + 2 < len(NAMES) else {})
    match name := params["name"]:
        case "die":
            os._exit(1)
        case "freeze":
            threading.Event().wait()
        case "echo":
            return {"content": [], "structuredContent": params["arguments"]}
        case "flood":
            while True:
                print("x" * 100_000, end="")
        case "child":
            child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
            return {"content": [{"type": "text", "text": str(child.pid)}]}
        case "give":
            return params["arguments"]
    text = {"pid": str(os.getpid()), "env": json.dumps(dict(os.environ))}.get(name, name)
    return {"content": [{"type": "text", "text": text}]}


if HABIT == "talkative":
    print("My token is", os.environ["SHOP_TOKEN"], "\x1b[2J", file=sys.stderr, flush=True)
print("A banner, which is no JSON.", flush=True)
for request in map(json.loads, sys.stdin):
    method, params = request["method"], request.get("params") or {}
    if "id" not in request or HABIT == "mute" or params.get("name") == "ignore":
        continue
    if method in ("initialize", "tools/list", "tools/call"):
        reply = {"result": answer(method, params)}
    else:
        reply = {"error": {"code": -32601, "message": "Method not found"}}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
