"""What travels on the message bus."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from nanocore.messages import ToolCall
from nanocore.security.secrets import redact


@dataclass(frozen=True)
class InboundMessage:
    channel: str
    sender_id: str
    chat_id: str
    content: str
    wants_stream: bool = False
    session_key_override: str | None = None

    @property
    def session_key(self) -> str:
        return self.session_key_override or f"{self.channel}:{self.chat_id}"


@dataclass(frozen=True)
class OutboundMessage:
    """A whole reply."""

    channel: str
    chat_id: str
    content: str
    streamed: bool = False  # Its text has already gone out as deltas, so do not show it twice.
    failed: bool = False  # It reports an error instead of answering.


def reply_to(
    msg: InboundMessage, content: str, streamed: bool = False, failed: bool = False
) -> OutboundMessage:
    return OutboundMessage(msg.channel, msg.chat_id, redact(content), streamed, failed)


@dataclass(frozen=True)
class TextDelta:
    content: str


@dataclass(frozen=True)
class ReasoningDelta:
    content: str


@dataclass(frozen=True)
class StreamEnded:
    resuming: bool  # The turn goes on, and more text may follow.


@dataclass(frozen=True)
class Remark:
    """What the model said alongside its tool calls, in a turn that does not stream."""

    content: str


@dataclass(frozen=True)
class ToolStarted:
    call: ToolCall


@dataclass(frozen=True)
class ToolFinished:
    call: ToolCall
    ok: bool


@dataclass(frozen=True)
class RetryWait:
    seconds: float
    reason: str


Progress = (
    TextDelta | ReasoningDelta | StreamEnded | Remark | ToolStarted | ToolFinished | RetryWait
)
OnProgress = Callable[[Progress], Awaitable[None]]


@dataclass(frozen=True)
class ProgressMessage:
    """A sign of life from a turn that is still running."""

    channel: str
    chat_id: str
    progress: Progress
