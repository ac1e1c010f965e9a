"""What goes into one run of the runner, what it keeps on the way, and what comes out."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from nanocore.agent.fitting import Fitter
from nanocore.agent.hook import AgentHook, HookContext, Hooks
from nanocore.messages import AssistantMessage, Message, UserMessage, append_message
from nanocore.providers.base import ProviderError, Usage
from nanocore.settings import Settings
from nanocore.tools.registry import ToolRegistry

StopReason = Literal["completed", "max_iterations", "empty_final_response", "error"]

# Without a limit, a user who keeps typing would keep one turn open for ever.
MAX_INJECTIONS = 5
# A model that answers again and again, and does no work between, is waiting for the user.
MAX_IDLE_REMINDERS = 2

UNFINISHED = "\n\n[This reply was never finished.]"


async def _nothing(*_: object) -> None:
    pass


@dataclass(frozen=True)
class AgentRunSpec:
    """The runner knows no session, bus or file. It reaches them through its five callbacks."""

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
    deliver: Callable[[str], Awaitable[None]] = _nothing  # Send an answer that is not the last.
    make_room: Callable[[], Awaitable[list[Message] | None]] = _nothing  # Shorter initial messages.

    keeps_failing: bool = False  # Earlier turns failed too, so the history may be the cause.


@dataclass(frozen=True)
class AgentRunResult:
    final_content: str
    stop_reason: StopReason
    messages: list[Message]  # The initial messages and all that followed.
    new_messages: list[Message]  # Only what followed: this is what the session must store.
    tools_used: list[str]  # The calls that succeeded, by name.
    usage: Usage
    streamed: bool  # `final_content` has gone out as deltas.


class RunState:
    """The changing state of one run. The runner is shared by all sessions, so it holds none."""

    def __init__(self, spec: AgentRunSpec) -> None:
        self.spec = spec
        self.messages = list(spec.initial_messages)
        self.new_messages: list[Message] = []
        self.context = HookContext(spec.session_key, spec.model, spec.streaming, self.messages)
        self.hooks = Hooks(spec.hooks, self.context)
        self.tools_used: list[str] = []
        self.pieces: list[str] = []  # The parts so far of a reply that was cut off.
        self.shown = ""  # What has been streamed of the reply that is being written.
        self.empty_replies = self.cut_replies = self.reminders = self._injections = 0
        self._fitter: Fitter | None = None

    def add(self, message: Message, *, checkpointed: bool = False) -> None:
        """Add a message to the conversation, once it is safe from a crash."""
        if not checkpointed:
            self.spec.checkpoint(message)
        self.new_messages.append(message)
        append_message(self.messages, message)

    def inject(self) -> bool:
        """Add what the user has sent since the run began, and say whether there was anything."""
        text = self.spec.take_injection() if self._injections < MAX_INJECTIONS else None
        if text:
            self._injections += 1
            self.add(UserMessage(text))
        return bool(text)

    def remind(self) -> bool:
        """Remind the model of an open goal, and say whether there was cause to."""
        text = self.spec.goal_reminder() if self.reminders < MAX_IDLE_REMINDERS else None
        if text:
            self.reminders += 1
            self.add(UserMessage(text))
        return bool(text)

    def keep_unfinished(self) -> str:
        """Add the start of a reply that will have no end, marked as such, and return it."""
        text = "".join([*self.pieces, self.shown]).strip()
        self.pieces, self.shown = [], ""
        if text:
            self.add(AssistantMessage(text + UNFINISHED))
        return text

    async def make_room(self, error: ProviderError) -> bool:
        """Shorten the messages if that may cure the error, and say whether they were shortened."""
        # A server may word an overflow in a way that we do not know, or object to one old message.
        suspect = self.spec.keeps_failing and error.status in (400, 422)
        if self.shown or not (error.is_overflow or suspect):
            return False
        if self._fitter is None:  # The first time, try a summary: it loses the least.
            shorter = await self.spec.make_room()
            question = len(shorter or self.spec.initial_messages) - 1
            self._fitter = Fitter(self.messages, question, self.spec.workspace)
            if shorter:
                self.messages[:] = shorter
                for message in self.new_messages:
                    append_message(self.messages, message)
                return True
        return self._fitter.shrink()

    def result(self, content: str, stop_reason: StopReason, *, streamed: bool) -> AgentRunResult:
        work = self.messages, self.new_messages, self.tools_used, self.context.usage
        return AgentRunResult(content, stop_reason, *work, streamed)
