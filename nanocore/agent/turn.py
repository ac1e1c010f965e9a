"""The states of a turn, and the context that is handed from each to the next."""

from collections import deque
from dataclasses import dataclass, field
from enum import Enum, auto

from nanocore.bus.events import InboundMessage, OnProgress, OutboundMessage
from nanocore.messages import Message
from nanocore.providers.base import Usage
from nanocore.session.session import Session


class TurnState(Enum):
    RESTORE = auto()
    COMPACT = auto()
    COMMAND = auto()
    BUILD = auto()
    RUN = auto()
    SAVE = auto()
    RESPOND = auto()
    DONE = auto()


# A handler does not pick the next state. It returns an event, and this table does.
TRANSITIONS = {
    (TurnState.RESTORE, "ok"): TurnState.COMPACT,
    (TurnState.COMPACT, "ok"): TurnState.COMMAND,
    (TurnState.COMMAND, "dispatch"): TurnState.BUILD,
    (TurnState.COMMAND, "shortcut"): TurnState.DONE,
    (TurnState.BUILD, "ok"): TurnState.RUN,
    (TurnState.RUN, "ok"): TurnState.SAVE,
    (TurnState.SAVE, "ok"): TurnState.RESPOND,
    (TurnState.RESPOND, "ok"): TurnState.DONE,
}


@dataclass(frozen=True)
class StateTraceEntry:
    state: TurnState
    duration_ms: float
    event: str  # Empty if the handler did not return.
    error: str | None = None  # The name of the exception that ended it.


@dataclass
class TurnContext:
    """Everything that belongs to one turn. Turns overlap, so none of it may sit on the loop."""

    msg: InboundMessage
    turn_id: str
    on_progress: OnProgress | None = None
    pending: deque[InboundMessage] = field(default_factory=deque)  # Sent during this turn.
    started: float = 0.0

    state: TurnState = TurnState.RESTORE
    trace: list[StateTraceEntry] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)

    # Set by RESTORE.
    session: Session | None = None
    # Set by COMPACT.
    summary_failed: bool = field(default=False, kw_only=True)
    # Set by BUILD, or by COMPACT if it has to wait for the model.
    question_kept: bool = False
    # Set by BUILD.
    history: list[Message] = field(default_factory=list)
    initial_messages: list[Message] = field(default_factory=list)
    # Set by RUN.
    all_messages: list[Message] = field(default_factory=list)
    new_messages: list[Message] = field(default_factory=list)
    final_content: str | None = None
    stop_reason: str | None = None
    tools_used: list[str] = field(default_factory=list)
    streamed: bool = False
    # Set by SAVE.
    latency_ms: int | None = None
    # Set by RESPOND, or by COMMAND when it takes the shortcut.
    outbound: OutboundMessage | None = None

    @property
    def session_key(self) -> str:
        return self.msg.session_key

    @property
    def restored_session(self) -> Session:
        assert self.session is not None, "RESTORE has not run yet"
        return self.session


class TurnProbe:
    """Looks at a turn between its states, as a debugger would.

    A hook can only watch the runner, and its failures are ignored. A probe sees every state, may
    keep it waiting, and fails it by raising in `before_state`.
    """

    async def before_state(self, ctx: TurnContext) -> None:
        """`ctx.state` is about to be handled."""

    def after_state(self, ctx: TurnContext) -> None:
        """`ctx.state` has ended, well or badly, and `ctx.trace[-1]` is its entry."""
