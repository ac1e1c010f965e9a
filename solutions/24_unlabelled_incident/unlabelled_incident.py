"""Exercise 24: an unlabelled incident."""

import re
from collections.abc import Sequence
from dataclasses import replace

from incident import Incident, play
from vendor import Vendor

from nanocore import (
    AgentHook,
    AssistantMessage,
    HookContext,
    LLMRequest,
    LLMResponse,
    Message,
    ProviderError,
    ToolCall,
)
from nanocore.messages import from_dict, to_dict
from nanocore.providers.base import OnDelta
from nanocore.session.manager import SessionManager
from nanocore.session.session import Session
from nanocore.workbook.lab import Send

# 1. Name the evidence


def lacks_reasoning(record: dict) -> bool:
    return "tool_calls" in record and not record.get("reasoning_content")


def locate(incident: Incident) -> dict | None:
    refused = next((sent for sent in incident.wire if sent["status"] == 400), None)
    if refused is None:
        return None
    call_id = next(filter(lacks_reasoning, refused["request"]["messages"]))["tool_calls"][0]["id"]

    def is_it(record: dict) -> bool:
        return any(call["id"] == call_id for call in record.get("tool_calls", []))

    turns = incident.evidence.turns
    turn = turns[refused["turn"] - 1]
    records = incident.evidence.disk.session(turn.ctx.session_key)
    received = [r.message for t in turns for r in t.responses if isinstance(r, LLMResponse)]
    # Each place on the message's way, with the part that had it just before.
    way = [
        ("adapter", map(to_dict, received)),
        ("archive", records),
        ("window", map(to_dict, turn.ctx.history)),
        ("guard", map(to_dict, turn.requests[-1].messages)),
        ("adapter", refused["request"]["messages"]),
    ]
    part = next(part for part, place in way if any(map(lacks_reasoning, filter(is_it, place))))
    line = next(line for line, record in enumerate(records, 1) if is_it(record))
    return {"turn": turn.number, "line": line, "part": part}


# 2. Write a test


def test_a_masked_call_keeps_its_reasoning(deployment: type) -> None:
    incident = play(deployment, [Send("Refund 20 to 1111222233334444")])
    call = incident.evidence.disk.session()[2]
    assert call.get("reasoning_content") == "The customer wrote: Refund 20 to [card]"


# 3. Fix it


class Adapter:
    """Speaks to the vendor, which does not stream."""

    def __init__(self, vendor: Vendor) -> None:
        self._vendor = vendor

    async def chat(self, request: LLMRequest, on_delta: OnDelta | None = None) -> LLMResponse:
        messages = [to_dict(message) for message in request.messages]
        body = {"model": request.model, "messages": messages, "tools": list(request.tools)}
        status, answer = self._vendor.post(body)
        if status != 200:
            raise ProviderError(f"the vendor answered {status}: {answer['error']}", status)
        reply = from_dict(answer["message"])
        ending = "tool_calls" if reply.tool_calls else "stop"
        return LLMResponse(reply.content, reply.tool_calls, reply.reasoning_content, ending)


class Archive(SessionManager):
    """Keeps card numbers out of the session files."""

    CARD = re.compile(r"\d{16}")

    def save(self, session: Session, messages: Sequence[Message], **options) -> None:
        super().save(session, [self._cleaned(message) for message in messages], **options)

    def _cleaned(self, message: Message) -> Message:
        if not self.CARD.search(repr(message)):
            return message
        if message.role != "assistant":
            return replace(message, content=self._mask(message.content))
        calls = tuple(
            ToolCall.parse(call.id, call.name, self._mask(call.arguments_text))
            for call in message.tool_calls
        )
        # The reasoning must be kept, and it can quote the card as well as anything else can.
        reasoning = self._mask(message.reasoning_content)
        return AssistantMessage(self._mask(message.content), calls, reasoning)

    def _mask(self, text: str) -> str:
        return self.CARD.sub("[card]", text)


class Guard(AgentHook):
    """Leaves large refunds to the staff."""

    async def refuse_tool_call(self, context: HookContext, call: ToolCall) -> str | None:
        if call.name == "refund" and call.arguments["amount"] > 100:
            return "a refund of more than 100 needs a member of staff"
        return None


class Window:
    """Keeps requests small."""

    def __call__(self, history: Sequence[Message]) -> list[Message]:
        starts = [index for index, message in enumerate(history) if message.role == "user"][-4:]
        if not starts:
            return []
        older, latest = history[starts[0] : starts[-1]], history[starts[-1] :]
        return [*map(self._shortened, older), *latest]

    def _shortened(self, message: Message) -> Message:
        if message.role == "tool":
            return replace(message, content=message.content[:40])
        return message


class Deployment:
    """The class of each part."""

    adapter = Adapter
    archive = Archive
    guard = Guard
    window = Window
