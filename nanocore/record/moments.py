"""The kinds of thing that happen in a run. A driver leaves out those that it cannot see."""

from dataclasses import dataclass, field
from typing import Literal

from nanocore.messages import Json, Message
from nanocore.providers.base import LLMResponse
from nanocore.record.disk import Disk

Outcome = Literal["running", "finished", "raised", "cancelled", "crashed"]


@dataclass(frozen=True, kw_only=True)
class Moment:
    """When and where it happened. Each kind of moment is a subclass."""

    seconds: float = 0.0  # Since the run began.
    session: str = ""
    turn: int = 0  # Counted from 1. 0 is outside any turn.
    parent: int = 0  # The turn inside which this one was started.


@dataclass(frozen=True)
class Received(Moment):
    """A user's message is handed to the agent."""

    text: str
    on_bus: bool = False


@dataclass(frozen=True)
class Sent(Moment):
    """The agent replies or, if `failed`, gives its caller an error in place of a reply."""

    text: str
    failed: bool = False
    on_bus: bool = False


@dataclass(frozen=True)
class Request(Moment):
    number: int  # Counted from 1, across turns and restarts.
    model: str
    messages: tuple[Message, ...]
    tools: tuple[Json, ...] = ()  # Definitions in the Chat Completions shape.
    stream: bool = False
    body: Json = field(default_factory=dict)  # Just as it came, if it came over HTTP.
    credentials: int = 0  # Which of the keys that were seen it came with, from 1. 0 is unknown.


@dataclass(frozen=True)
class Response(Moment):
    number: int  # The request's.
    reply: LLMResponse


@dataclass(frozen=True)
class Failure(Moment):
    number: int  # The request's.
    error: str | None = None  # None if the agent stopped waiting.
    status: int | None = None  # None if the connection broke.
    code: str | None = None
    retry_after: float | None = None
    shown: str = ""  # The text that had been streamed by then.
    invalid: bool = False  # The request broke a rule of its format, so the agent is at fault.


@dataclass(frozen=True)
class ToolStart(Moment):
    number: int  # Counted from 1, across all tools.
    name: str
    arguments: Json


@dataclass(frozen=True)
class ToolEnd(Moment):
    number: int  # The start's.
    name: str
    result: str = ""  # Or the error's message.
    outcome: Literal["finished", "raised", "cancelled"] = "finished"
    raised: str = ""  # The exception's name, unless the tool meant to fail.


@dataclass(frozen=True)
class StateStart(Moment):
    name: str


@dataclass(frozen=True)
class StateEnd(Moment):
    name: str
    event: str = ""
    error: str | None = None  # The name of the exception that ended it.
    duration_ms: float = 0.0
    last: bool = False  # The turn is done.

    @property
    def outcome(self) -> Outcome:
        """That of its turn, so far."""
        if self.error:
            return "cancelled" if self.error == "CancelledError" else "raised"
        return "finished" if self.last else "running"


@dataclass(frozen=True)
class Event(Moment):
    """A runtime event."""

    name: str
    fields: Json = field(default_factory=dict)


@dataclass(frozen=True)
class Write(Moment):
    """A session or a checkpoint gains lines with these roles or, with none, is deleted."""

    file: str
    added: tuple[str, ...] = ()


@dataclass(frozen=True)
class Note(Moment):
    """Something that the scenario did to the agent, such as holding a point."""

    text: str


@dataclass(frozen=True)
class Crashed(Moment):
    """The agent is killed, and leaves these files."""

    disk: Disk = field(default_factory=Disk)


@dataclass(frozen=True)
class Files(Moment):
    """The agent's files when the run was over."""

    disk: Disk
