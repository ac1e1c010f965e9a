"""Requests in each format, and a served model with no socket."""

import json

from nanocore import ToolCall
from nanocore.audit.formats.exchange import respond
from nanocore.audit.formats.paths import format_at, formats
from nanocore.audit.formats.shapes import Shaping
from nanocore.audit.staging.model import WatchedModel
from nanocore.audit.staging.points import Points
from nanocore.providers.sse import EventSplitter
from nanocore.record import Recorder

CHAT, RESPONSES, MESSAGES = PATHS = "/chat/completions", "/responses", "/messages"
HI = {"role": "user", "content": "Hi."}
CALL = ToolCall("c1", "weather", {"city": "Oslo"})
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}


def body(path, *messages, **fields):
    rest = {"max_tokens": 9} if path == MESSAGES else {}
    name = "input" if path == RESPONSES else "messages"
    return {"model": "m", name: [*messages] or [HI], **rest, **fields}


def tool(path, name="weather", schema=SCHEMA):
    return {
        CHAT: {"type": "function", "function": {"name": name, "parameters": schema}},
        RESPONSES: {"type": "function", "name": name, "parameters": schema},
        MESSAGES: {"name": name, "input_schema": schema},
    }[path]


def call(path, *ids):
    """The messages of one reply with these calls."""
    function = {"name": "weather", "arguments": "{}"}
    uses = [{"type": "tool_use", "id": id, "name": "weather", "input": {}} for id in ids]
    calls = [{"id": id, "type": "function", "function": function} for id in ids]
    return {
        CHAT: [{"role": "assistant", "content": None, "tool_calls": calls}],
        RESPONSES: [{"type": "function_call", "call_id": id, **function} for id in ids],
        MESSAGES: [{"role": "assistant", "content": uses}],
    }[path]


def result(path, id, text="Snow.", **fields):
    block = {"type": "tool_result", "tool_use_id": id, "content": text, **fields}
    return {
        CHAT: {"role": "tool", "tool_call_id": id, "content": text},
        RESPONSES: {"type": "function_call_output", "call_id": id, "output": text},
        MESSAGES: {"role": "user", "content": [block]},
    }[path]


def said(path, answer):
    """The messages that send an unstreamed answer back whole."""
    data = json.loads(answer.body)
    if path == MESSAGES:
        return [{"role": "assistant", "content": data["content"]}]
    return data["output"] if path == RESPONSES else [data["choices"][0]["message"]]


def events(answer):
    splitter = EventSplitter()
    streamed = [data for chunk in answer.chunks for data in splitter.feed(chunk)]
    return [json.loads(data) for data in streamed if data != "[DONE]"]


def reply_in(path, answer):
    streamed = events(answer)
    asked = body(path, stream=bool(streamed))
    return formats()[path].read(asked, streamed or [json.loads(answer.body)])


class Provider:
    def __init__(self, script=lambda _: "Hello.", audit=False):
        self.recorder, self._formats = Recorder(lambda: 0), formats()
        model = WatchedModel(script, self.recorder, Points())
        self._model = Shaping(model) if audit else model

    async def post(self, path, data):
        raw = data if isinstance(data, bytes) else json.dumps(data).encode()
        return await respond(format_at(path, self._formats), raw, self._model)

    def of(self, kind):
        return self.recorder.record.of(kind)
