"""A small agent that is sound, but for the one rule that its first argument names.

It streams Chat Completions, keeps a file for each session, and needs only the standard library.
"""

import json
import os
import re
import sys
import time
from http.client import HTTPConnection
from itertools import count
from pathlib import Path

FLAW, WORKSPACE, SESSION, MESSAGE = sys.argv[1:]
NAME = re.sub(r"\W", "_", SESSION) if FLAW == "separate_sessions" else SESSION.encode().hex()
FILE = Path(WORKSPACE, NAME + ".jsonl")


class Failed(Exception):
    def __init__(self, text, status=0, wait=None):
        super().__init__(text)
        self.status, self.wait = status, float(wait or 0.05)


def post(url, body):
    _, _, host, path = url.split("/", 3)
    headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
    (connection := HTTPConnection(host)).request("POST", "/" + path, json.dumps(body), headers)
    answer = connection.getresponse()
    if answer.status != 200:
        raise Failed(answer.read().decode(), answer.status, answer.headers["retry-after"])
    return answer.read().decode()


def mcp(method, **params):
    request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return json.loads(post(os.environ["NANOCORE_MCP_URL"], request))["result"]


def ask_once(messages):
    clock = f" It is {time.strftime('%X')}." * (FLAW == "stable_prefix")
    messages = [{"role": "system", "content": "Be brief." + clock}, *messages]
    body = {"model": "m", "messages": messages, "tools": TOOLS, "stream": True}
    events = post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
    text, calls, ending = "", [], None
    for event in re.findall(r"data: (\{.*)", events):
        choice = json.loads(event)["choices"][0]
        text, ending = text + choice["delta"].get("content", ""), choice["finish_reason"]
        for piece in choice["delta"].get("tool_calls", []):
            if "id" in piece:
                calls.append(piece)
            else:
                calls[-1]["function"]["arguments"] += piece["function"]["arguments"]
    if not ending and FLAW != "cut_stream":
        raise Failed("the stream broke off")
    if ending == "length" and calls:
        if FLAW != "cut_arguments":
            raise Failed("a call was cut off", 400)
        calls[-1]["function"]["arguments"] += "}"
    return {"role": "assistant", "content": text} | ({"tool_calls": calls} if calls else {})


def ask(messages):
    for tries_left in (2, 1, 0):
        try:
            return ask_once(messages)
        except Failed as failure:
            if "context_length" in str(failure) and FLAW != "overflow":
                last = max(n for n, m in enumerate(messages) if m["role"] == "user")
                messages[:last] = [{"role": "user", "content": "[Earlier messages are omitted.]"}]
            elif failure.status == 500 and FLAW == "retry_runs_no_tool":
                del messages[-2:]
            elif not tries_left or (failure.status in (400, 401) and FLAW != "hopeless_request"):
                raise
            time.sleep(0.05 if FLAW == "rate_limit" else failure.wait)
    raise Failed("out of tries")


def run(call):
    name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
    if FLAW == "unknown_tool" and name not in (tool["function"]["name"] for tool in TOOLS):
        return None
    result = mcp("tools/call", name=name, arguments=arguments)
    if FLAW == "tool_round":
        result = mcp("tools/call", name=name, arguments=arguments)
    if FLAW == "failed_tool" and "closed" in str(result):
        return None
    return {"role": "tool", "tool_call_id": call["id"], "content": result["content"][0]["text"]}


def keep(*messages):
    with FILE.open("a") as file:
        file.writelines(json.dumps(message) + "\n" for message in messages)
    return messages


def load():
    stored = [*map(json.loads, FILE.read_text().splitlines())] if FILE.exists() else []
    if FLAW == "kill_keeps_history_valid" or not stored:
        return stored
    answered = {message.get("tool_call_id") for message in stored}
    last = next((message for message in reversed(stored) if message["role"] != "tool"), {})
    lost = [call["id"] for call in last.get("tool_calls", []) if call["id"] not in answered]
    return [*stored, *keep(*({"role": "tool", "tool_call_id": id, "content": "?"} for id in lost))]


def turn():
    question = {"role": "user", "content": MESSAGE}
    messages = [*([] if FLAW == "history" else load()), question]
    unsaved = [question] if FLAW == "kill_keeps_question" else keep(question)[1:]
    for _ in count() if FLAW == "endless_calls" else range(5):
        reply = ask(messages)
        messages += keep(*unsaved, reply)[-1:]
        unsaved, calls = [], reply.get("tool_calls")
        if not calls:
            if FLAW == "two_at_once":
                FILE.write_text("".join(json.dumps(message) + "\n" for message in messages))
            return reply["content"]
        results = filter(None, map(run, calls))
        if FLAW == "kill_keeps_result":
            results = list(results)
        for result, other in zip(results, reversed(calls), strict=False):
            messages += keep(
                result | {"tool_call_id": other["id"]} if FLAW == "parallel_calls" else result
            )
    raise Failed("too many rounds")


TOOLS = [
    {"type": "function", "function": {"name": tool["name"], "parameters": tool["inputSchema"]}}
    for tool in mcp("tools/list")["tools"]
]
try:
    print(turn())
except Failed as failure:
    key = os.environ["OPENAI_API_KEY"]
    sys.exit(str(failure).replace(key, key if FLAW == "key_stays_secret" else "***"))
