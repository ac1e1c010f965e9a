"""Exercise 24: an unlabelled incident. README.md has the task."""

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


def locate(incident: Incident) -> dict | None:
    """The "turn" of the first 400, the "line" of the message to blame, and the "part" at fault."""
    raise NotImplementedError


# 2. Write a test


def test_the_deployment(deployment: type) -> None:
    """Passes when every part keeps its promise, and fails on the suspect."""
    raise NotImplementedError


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
        return AssistantMessage(self._mask(message.content), calls)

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
