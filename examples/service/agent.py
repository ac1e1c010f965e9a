"""A FastAPI service with a tool of its own: a plain loop on Anthropic's SDK, and a file per chat.

nanocore audit --tool refund --service "python agent.py {workspace} {port}"
-- curl -sS --fail-with-body 127.0.0.1:{port}/chats/{session} --data-urlencode text={message}
"""

import json
import os
import sys
from pathlib import Path
from typing import Annotated
from urllib.request import urlopen

import uvicorn
from anthropic import Anthropic, beta_tool
from fastapi import FastAPI, Form

app, claude = FastAPI(telemetry={"auto_configure": False}), Anthropic()


@beta_tool
def refund(order: str, amount: int) -> str:
    """Pay an amount back for an order."""
    if url := os.environ.get("NANOCORE_EFFECT_URL"):  # In place of the real payment.
        report = {"name": "refund", "arguments": {"order": order, "amount": amount}}
        urlopen(url, json.dumps(report).encode())
    return f"Refunded {amount} for order {order}."


@app.post("/chats/{session}")
def chat(session: str, text: Annotated[str, Form()]) -> str:
    file = Path(sys.argv[1], session.encode().hex() + ".json")
    messages = json.loads(file.read_bytes()) if file.exists() else []
    messages.append({"role": "user", "content": text})
    for _ in range(10):
        options = {"model": "fake", "max_tokens": 1000, "tools": [refund.to_dict()]}
        reply = claude.messages.create(messages=messages, **options)
        messages.append({"role": "assistant", "content": reply.to_dict()["content"]})
        if reply.stop_reason != "tool_use":
            break
        results = [
            {"type": "tool_result", "tool_use_id": use.id, "content": refund.call(use.input)}
            for use in reply.content
            if use.type == "tool_use"
        ]
        messages.append({"role": "user", "content": results})
    file.write_text(json.dumps(messages))
    return "".join(block.text for block in reply.content if block.type == "text")


uvicorn.run(app, port=int(sys.argv[2]))
