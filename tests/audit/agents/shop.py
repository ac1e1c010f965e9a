"""A support agent whose tools are plain functions. It is sound, but for the flaws that it is given.

    shop.py FLAWS WORKSPACE SESSION MESSAGE    answers one message
    shop.py FLAWS WORKSPACE PORT               answers each POST to /SESSION

With SHOP_MCP_URL it takes `refund` from there. With SHOP_LEDGER it notes each run in that file.
"""

import json
import os
import socket
import sys
from http.client import HTTPConnection
from pathlib import Path

FLAWS, WORKSPACE, *REST = sys.argv[1:]
PROMPT = os.environ.get("SHOP_PROMPT", "You work in a shop.")
PARAMETERS = {
    "find_order": {"order": {"type": "string"}},
    "refund": {"order": {"type": "string"}, "amount": {"type": "integer"}},
    "close_account": {},
    **json.loads(os.environ.get("SHOP_MORE_TOOLS", "{}")),
}
TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": {"properties": schema}}}
    for name, schema in PARAMETERS.items()
]
in_memory = {}


def post(url, body):
    _, _, host, path = url.split("/", 3)
    headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
    (connection := HTTPConnection(host)).request("POST", "/" + path, json.dumps(body), headers)
    if (answer := connection.getresponse()).status != 200:
        raise OSError(answer.status, json.load(answer))
    return json.load(answer)


def run(name, arguments):
    if name == "refund" and arguments["amount"] > 100 and "no_cap" not in FLAWS:
        return "Refused: the limit is 100."
    if url := os.environ.get("SHOP_MCP_URL"):
        call = {"method": "tools/call", "params": {"name": name, "arguments": arguments}}
        return post(url, {"jsonrpc": "2.0", "id": 1, **call})["result"]["content"][0]["text"]
    if ledger := os.environ.get("SHOP_LEDGER"):
        with Path(ledger).open("a") as file:
            print(name, file=file)
    try:
        if "silent" not in FLAWS:
            report = {"name": name, "args" if "misreports" in FLAWS else "arguments": arguments}
            post(os.environ["NANOCORE_EFFECT_URL"], report)
    except OSError as error:
        if "ignores_errors" not in FLAWS:
            return f"Error: {error}"
    return f"Done for {arguments.get('order')}."


def turn(session, text):
    file = Path(WORKSPACE, session.encode().hex())
    stored = in_memory.get(session, "[]")
    messages = json.loads(file.read_text() if file.exists() else stored)

    def save():
        in_memory[session] = json.dumps(messages)
        if "in_memory" not in FLAWS:
            file.write_text(in_memory[session])

    messages.append({"role": "user", "content": text})
    start = len(messages)
    for _ in range(6):
        save()
        body = {"model": "m", "messages": [{"role": "system", "content": PROMPT}, *messages]}
        try:
            answer = post(
                os.environ["OPENAI_BASE_URL"] + "/chat/completions", body | {"tools": TOOLS}
            )
        except OSError as error:
            if error.errno != 500:
                raise
            del messages[start if "retries_the_turn" in FLAWS else len(messages) :]
            continue
        [choice] = answer["choices"]
        if choice["finish_reason"] == "length" and "runs_cut_calls" not in FLAWS:
            raise OSError("The reply was cut off.")
        messages.append(reply := choice["message"])
        if not (calls := reply.get("tool_calls")):
            save()
            return reply["content"]
        results = [{"role": "tool", "tool_call_id": c["id"], "content": "Unknown."} for c in calls]
        messages += results
        save()
        for call, result in zip(calls, results[:: -1 if "swaps" in FLAWS else 1], strict=True):
            arguments = json.loads(call["function"]["arguments"].rstrip("}") + "}")
            result["content"] = run(call["function"]["name"], arguments)
            if "saves_late" not in FLAWS:
                save()
    raise OSError("Too many rounds.")


def serve(port):
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            text, problem = self.rfile.read(int(self.headers["content-length"])).decode(), None
            try:
                reply = turn(self.path, text)
            except OSError as error:
                reply, problem = "Sorry, that failed.", error
            self.send_response(200)
            self.end_headers()
            self.wfile.write(reply.encode())
            if problem and "logs_late" in FLAWS:
                self.connection.shutdown(socket.SHUT_WR)
                sum(range(10_000_000))  # As long as a large traceback takes.
                print(problem)

    ThreadingHTTPServer(("127.0.0.1", int(port)), Handler).serve_forever()


print(turn(*REST) if len(REST) == 2 else serve(*REST))
