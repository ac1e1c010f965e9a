"""Mock model servers. They send the same calls, and each has its own habits in streaming them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest

import httpx

from nanocore import ToolCall
from nanocore.providers.fragments import Fragment


@dataclass(frozen=True)
class Habits:
    indexes: Sequence[int] = (0, 1, 2, 3)
    piece: int = 12  # Characters of the arguments in each fragment.
    repeats_ids: bool = False
    interleaves: bool = False
    per_event: int = 1

    def fragments(self, calls: Sequence[ToolCall]) -> list[Fragment]:
        rows = [self._cut(call, index) for call, index in zip(calls, self.indexes, strict=False)]
        return [f for f in chain(*(zip_longest(*rows) if self.interleaves else rows)) if f]

    def _cut(self, call: ToolCall, index: int) -> list[Fragment]:
        text, later = call.arguments_text, Fragment(index, call.id if self.repeats_ids else "")
        pieces = [text[start : start + self.piece] for start in range(0, len(text), self.piece)]
        return [Fragment(index, call.id, call.name), *(replace(later, arguments=p) for p in pieces)]


OLD = Habits()
NEW = Habits(indexes=(0, 0, 0, 0))


class Server(httpx.MockTransport):
    """Answers each user's message with the next list of calls, and keeps its events in `wire`."""

    def __init__(self, habits: Habits, script: Sequence[Sequence[ToolCall]]) -> None:
        super().__init__(self._respond)
        self.wire: list[list[dict]] = []
        self._habits, self._script = habits, iter(script)

    def _respond(self, request: httpx.Request) -> httpx.Response:
        last = json.loads(request.content)["messages"][-1]
        if last["role"] == "user":
            entries = [_entry(f) for f in self._habits.fragments(next(self._script))]
            size = self._habits.per_event
            deltas = [{"tool_calls": entries[n : n + size]} for n in range(0, len(entries), size)]
            events = [*map(_event, deltas), _event({}, "tool_calls")]
        else:
            text = "I am on it." if last["content"].startswith("Error") else "Done."
            events = [_event({"content": text}), _event({}, "stop")]
        usage = {"choices": [], "usage": {"prompt_tokens": 90, "completion_tokens": len(events)}}
        self.wire.append([_event({"role": "assistant"}), *events, usage])
        body = "".join(f"data: {json.dumps(event)}\n\n" for event in self.wire[-1])
        headers = {"Content-Type": "text/event-stream"}
        return httpx.Response(200, headers=headers, text=body + "data: [DONE]\n\n")


def _event(delta: dict, finish_reason: str | None = None) -> dict:
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


def _entry(fragment: Fragment) -> dict:
    name = {"name": fragment.name} if fragment.name else {}
    id = {"id": fragment.id} if fragment.id else {}
    return {"index": fragment.index, **id, "function": {**name, "arguments": fragment.arguments}}
