"""Stands in for the vendor's server. You cannot see inside the real one, or change it."""

import json
import re
from itertools import count

from nanocore import AssistantMessage, Message, ToolCall
from nanocore.messages import from_dict, to_dict
from nanocore.pairing import find_faults


class Vendor:
    """Its model acts on "order NUMBER" and "refund AMOUNT to ACCOUNT", and chats otherwise."""

    def __init__(self) -> None:
        self.wire: list[dict] = []
        self.turn = 0
        self.outages = 0  # This many of the next requests get a 503.
        self._ids = count(1)

    def post(self, request: dict) -> tuple[int, dict]:
        """Take a request's JSON, and return a status and the answer's JSON."""
        request = json.loads(json.dumps(request))
        messages = [from_dict(message) for message in request["messages"]]
        status = 503 if self.outages else 200 if _is_valid(messages) else 400
        self.outages = max(self.outages - 1, 0)
        reply = to_dict(self._answer(messages[-1])) if status == 200 else None
        self.wire.append({"turn": self.turn, "request": request, "status": status, "reply": reply})
        if reply is None:
            return status, {"error": "overloaded" if status == 503 else "invalid request"}
        return status, {"message": json.loads(json.dumps(reply))}

    def _answer(self, last: Message) -> AssistantMessage:
        if last.role == "tool":
            return AssistantMessage(f"Our system says: {last.content}", (), "I will pass that on.")
        thought = f"The customer wrote: {last.content}"
        if found := re.search(r"refund (\d+) to (\w+)", last.content, re.IGNORECASE):
            amount = int(found[1])  # As real models do, it sometimes writes a number as text.
            written = found[1] if amount % 2 else amount
            name, arguments = "refund", {"amount": written, "to": found[2]}
        elif found := re.search(r"order (\d+)", last.content, re.IGNORECASE):
            name, arguments = "track", {"order": found[1]}
        else:
            return AssistantMessage("Is there anything else?", (), thought)
        return AssistantMessage("", (ToolCall(f"c{next(self._ids)}", name, arguments),), thought)


def _is_valid(messages: list[Message]) -> bool:
    callers = [m for m in messages if isinstance(m, AssistantMessage) and m.tool_calls]
    return (
        [index for index, m in enumerate(messages) if m.role == "system"] == [0]
        and len(messages) <= 40
        and not find_faults(messages)
        and all(isinstance(call.arguments, dict) for m in callers for call in m.tool_calls)
        and all(m.reasoning_content for m in callers)
        and all(m.content for m in messages if m.role == "user")
    )
