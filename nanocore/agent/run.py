"""What goes into one run of the runner, what it keeps on the way, and what comes out."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from nanocore.agent.hook import AgentHook, HookContext, Hooks
from nanocore.agent.settings import Settings
from nanocore.messages import Message, UserMessage, append_user
from nanocore.providers.base import Usage
from nanocore.tools.registry import ToolRegistry

StopReason = Literal["completed", "max_iterations", "empty_final_response", "error"]

# Without a limit, a user who keeps typing would keep one turn open for ever.
MAX_INJECTIONS = 5


async def _drop(text: str) -> None:
    pass


@dataclass(frozen=True)
class AgentRunSpec:
    """The runner knows no session, bus or file. It reaches them through the last four fields."""

    initial_messages: Sequence[Message]
    tools: ToolRegistry = field(default_factory=ToolRegistry)
    model: str = "model-a"
    settings: Settings = field(default_factory=Settings)
    hooks: Sequence[AgentHook] = ()
    streaming: bool = False
    session_key: str = ""
    workspace: Path | None = None  # Where an oversize result is put.

    checkpoint: Callable[[Message], None] = lambda message: None  # Keep this message safe.
    take_injection: Callable[[], str | None] = lambda: None  # What has the user added since?
    goal_reminder: Callable[[], str | None] = lambda: None  # Is there a reason not to stop?
    deliver: Callable[[str], Awaitable[None]] = _drop  # Send an answer that is not the last.


@dataclass(frozen=True)
class AgentRunResult:
    final_content: str
    stop_reason: StopReason
    messages: list[Message]  # The initial messages and all that followed.
    new_messages: list[Message]  # Only what followed: this is what the session must store.
    tools_used: list[str]  # The calls that succeeded, by name.
    usage: Usage
    streamed: bool  # `final_content` has gone out as deltas.


class Run:
    """The changing state of one run. The runner is shared by all sessions, so it holds none."""

    def __init__(self, spec: AgentRunSpec) -> None:
        self.spec = spec
        self.messages = list(spec.initial_messages)
        self.new_messages: list[Message] = []
        self.context = HookContext(spec.session_key, spec.model, spec.streaming, self.messages)
        self.hooks = Hooks(spec.hooks, self.context)
        self.tools_used: list[str] = []
        self.pieces: list[str] = []  # The parts so far of a reply that was cut off.
        self.empty_replies = 0
        self.cut_replies = 0
        self._injections = 0

    def add(self, message: Message, *, checkpointed: bool = False) -> None:
        """Add a message to the conversation, once it is safe from a crash."""
        if not checkpointed:
            self.spec.checkpoint(message)
        self.new_messages.append(message)
        if isinstance(message, UserMessage):
            append_user(self.messages, message)
        else:
            self.messages.append(message)

    def inject(self) -> bool:
        """Add what the user has sent since the run began, and say whether there was anything."""
        text = self.spec.take_injection() if self._injections < MAX_INJECTIONS else None
        if text:
            self._injections += 1
            self.add(UserMessage(text))
        return bool(text)

    def result(self, content: str, stop_reason: StopReason, *, streamed: bool) -> AgentRunResult:
        return AgentRunResult(
            content,
            stop_reason,
            self.messages,
            self.new_messages,
            self.tools_used,
            self.context.usage,
            streamed,
        )
