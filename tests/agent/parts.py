"""Small tools and shorthands for the runtime's tests."""

import asyncio

from nanocore.messages import AssistantMessage, ToolCall, ToolMessage
from nanocore.providers.fake import Reply
from nanocore.tools.base import Tool


class Fixed(Tool):
    """Gives `result`, or raises it. A held one waits inside until `release` is set."""

    description = "A tool for tests."

    def __init__(self, name, result="done", *, safe=False, held=False):
        self.name, self.result, self.concurrency_safe = name, result, safe
        self.started, self.release, self.ended = asyncio.Event(), asyncio.Event(), asyncio.Event()
        if not held:
            self.release.set()

    async def execute(self, **arguments):
        self.started.set()
        try:
            await self.release.wait()
        finally:
            self.ended.set()
        if isinstance(self.result, BaseException):
            raise self.result
        return self.result


def call(name):
    """A call whose id is the tool's name."""
    return ToolCall(name, name, {})


def asks_for(*names):
    return Reply(tool_calls=[call(name) for name in names])


def called(*names):
    return AssistantMessage("", tuple(map(call, names)))


def result_of(name, content="done"):
    return ToolMessage(content, name, name)


def stored(evidence, key="cli:direct"):
    """The text of each message in a session's file."""
    return [record["content"] for record in evidence.disk.session(key) if "role" in record]


def texts(request):
    """The text of each message in a request, after the system prompt."""
    return [message.content for message in request.messages[1:]]


def events(part):
    return [f"{type(e).__name__} {getattr(e, 'status', '')}".strip() for e in part.events]


def logged(evidence, event):
    return [entry for entry in evidence.log if entry.event == event]
