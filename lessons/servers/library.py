"""A lending library as an MCP server, for lesson 15. It speaks on its stdin and stdout."""

import json
import sys

BOOKS = ["Emma", "Ivanhoe", "Kim"]
TITLE = {"type": "object", "properties": {"title": {"type": "string"}}}
TOOLS = [
    {"name": "find", "description": "Say whether a book is in.", "inputSchema": TITLE},
    {"name": "lend", "description": "Lend a book.", "inputSchema": TITLE},
    {"name": "books.out", "description": "Count the loans.", "inputSchema": {"type": "object"}},
    {"name": "books out", "description": "The same, as it was.", "inputSchema": {"type": "object"}},
]
loans = []


def use(name, title=None):
    """A tool's text, and whether it failed."""
    if name not in ("find", "lend"):
        return str(len(loans)), False
    if title not in BOOKS or title in loans:
        return f"{title} is not on the shelf.", name == "lend"
    if name == "lend":
        loans.append(title)
    return f"{title} is {'yours for a month' if name == 'lend' else 'on the shelf'}.", False


def answer(method, params):
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "library", "version": "1"}}
        return {"result": {"protocolVersion": "2025-11-25"} | about}
    if method == "tools/list":
        start = int(params.get("cursor", 0))
        more = {"nextCursor": str(start + 2)} if start + 2 < len(TOOLS) else {}
        return {"result": {"tools": TOOLS[start : start + 2]} | more}
    if method == "tools/call":
        text, failed = use(params["name"], **params.get("arguments", {}))
        return {"result": {"content": [{"type": "text", "text": text}], "isError": failed}}
    return {"error": {"code": -32601, "message": "Method not found"}}


def serve(fault=None):
    """With the fault "hang" or "die", that is what it does once it has lent a book."""
    for message in map(json.loads, sys.stdin):
        if "id" not in message:
            continue
        params = message.get("params", {})
        response = answer(message["method"], params)
        if params.get("name") == "lend" and fault == "die":
            return
        if params.get("name") != "lend" or fault != "hang":
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"]} | response), flush=True)


if __name__ == "__main__":
    serve(*sys.argv[1:])
