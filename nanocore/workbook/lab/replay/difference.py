"""Says whether a replay asked the model what the recorded run asked."""

from itertools import zip_longest

from nanocore.messages import AssistantMessage, Message, SystemMessage
from nanocore.record import Record, Request


def first_difference(recorded: Record, replayed: Record) -> str | None:
    theirs = [request for request in recorded.of(Request) if not request.parent]
    ours = replayed.of(Request)
    for number, (one, other) in enumerate(zip(theirs, ours, strict=False), start=1):
        for expected, got in zip_longest(_said(one), _said(other)):
            if expected != got:
                return f"request {number} has {_quote(got)}, not {_quote(expected)}"
    if len(theirs) != len(ours):
        return f"it makes {len(ours)} requests, and the record has {len(theirs)}"
    return None


def _said(request: Request) -> list[tuple[object, ...]]:
    said = (message for message in request.messages if not isinstance(message, SystemMessage))
    return [(message.role, message.content, *_calls(message)) for message in said]


def _calls(message: Message) -> list[object]:
    calls = message.tool_calls if isinstance(message, AssistantMessage) else ()
    return [(call.name, call.arguments) for call in calls]


def _quote(message: tuple[object, ...] | None) -> str:
    return f"the {message[0]} message {str(message[1])[:60]!r}" if message else "no message"
