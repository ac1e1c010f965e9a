"""What goes over the wire: one JSON object a frame, with a `type`. docs/gateway.md lists them."""

import json
from dataclasses import dataclass
from typing import Literal, assert_never

from nanocore.bus import events, runtime_events
from nanocore.errors import NanocoreError
from nanocore.jsonl import load_line
from nanocore.messages import Json
from nanocore.security.secrets import redact_values

PROTOCOL = 1
MAX_FRAME_BYTES = 256 * 1024
ARGUMENTS_SHOWN = 200  # A call may carry a whole file, and a screen needs only its start.


class FrameError(NanocoreError):
    """A frame that cannot be acted on. `code` is for programs, and the message for people."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class Attach:
    """Follow a chat. A client that has been here before names the last envelope it saw."""

    chat_id: str
    epoch: str | None = None
    after: int = 0


@dataclass(frozen=True)
class Say:
    content: str


def parse(data: str | bytes) -> Attach | Say | Literal["history"]:
    """Read a client's frame, or raise FrameError. Unknown fields are ignored."""
    match {"epoch": None, "after": 0} | _decode(data):
        case {"type": "attach", "chat": str(chat), "epoch": str() | None as epoch, "after": after}:
            if not (0 < len(chat) <= 64 and chat.isprintable()) or {"/", "\\"} & set(chat):
                raise FrameError("invalid", "`chat` must be 1 to 64 printable characters, no slash")
            if type(after) is not int or after < 0 or (after and epoch is None):
                raise FrameError("invalid", "`after` must be a `seq`, and come with its `epoch`")
            return Attach(chat, epoch, after)
        case {"type": "attach"}:
            raise FrameError("invalid", "`chat` must be text, and so must `epoch` if it is given")
        case {"type": "message", "content": str(content)} if content.strip():
            return Say(content)
        case {"type": "message"}:
            raise FrameError("invalid", "`content` must be text that is not blank")
        case {"type": "history"}:
            return "history"
    raise FrameError("invalid", '`type` must be "attach", "message" or "history"')


def _decode(data: str | bytes) -> Json:
    if isinstance(data, bytes):
        raise FrameError("malformed", "the frame is binary; send JSON as text")
    raw = data.encode("utf-8", "backslashreplace")
    if len(raw) > MAX_FRAME_BYTES:
        raise FrameError("too_large", f"the frame is over {MAX_FRAME_BYTES} bytes")
    try:
        return load_line(raw)
    except ValueError as error:
        raise FrameError("malformed", f"the frame is {error}") from None


def encode(frame: Json) -> str:
    """The result is ASCII, so its length is its size, and half an emoji is a harmless escape."""
    return json.dumps(redact_values(frame), separators=(",", ":"))


def describe(happening: events.Progress | runtime_events.RuntimeEvent) -> Json:
    """The body of an envelope. Each field is spelt out, so no change in the runtime moves it."""
    match happening:
        case events.TextDelta(content):
            return {"type": "delta", "content": content}
        case events.ReasoningDelta(content):
            return {"type": "reasoning", "content": content}
        case events.StreamEnded(resuming):
            return {"type": "stream_end", "resuming": resuming}
        case events.Remark(content):
            return {"type": "remark", "content": content}
        case events.ToolStarted(call):
            shown = call.arguments_text[:ARGUMENTS_SHOWN]
            return {"type": "tool_started", "id": call.id, "name": call.name, "arguments": shown}
        case events.ToolFinished(call, ok):
            return {"type": "tool_finished", "id": call.id, "name": call.name, "ok": ok}
        case events.RetryWait(seconds, reason):
            return {"type": "retry", "seconds": seconds, "reason": reason}
        case runtime_events.SessionTurnStarted():
            return {"type": "turn_started"}
        case runtime_events.TurnRunStatusChanged(_, status):
            return {"type": "status", "status": status}
        case runtime_events.TurnCompleted(_, latency_ms):
            return {"type": "turn_completed", "latency_ms": latency_ms}
        case runtime_events.GoalStateChanged(_, goal_status, objective):
            return {"type": "goal", "status": goal_status, "objective": objective}
        case runtime_events.RuntimeModelChanged(model):
            return {"type": "model", "model": model}
    assert_never(happening)
