"""What the lab saw."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

from nanocore.agent.turn import StateTraceEntry, TurnContext
from nanocore.bus.events import OutboundMessage, Progress
from nanocore.bus.runtime_events import RuntimeEvent
from nanocore.jsonl import load_line
from nanocore.log import Entry
from nanocore.messages import Json
from nanocore.providers.base import LLMRequest, LLMResponse, ProviderError
from nanocore.workbook.lab.calls import Call

Lane = Literal["messages", "states", "model", "tools", "events", "files"]
Outcome = Literal["running", "finished", "raised", "cancelled", "crashed"]


@dataclass(frozen=True)
class Moment:
    """One thing that happened. `turn` counts from 1, and 0 is outside any turn."""

    seconds: float
    turn: int
    lane: Lane
    text: str
    edge: Literal["begin", "end", "crash"] | None = None
    label: str | None = None  # Its name in a recording of nanobot, if those list it.


@dataclass(repr=False)
class Outside:
    """What was sent and announced. On its own, the part that belongs to no turn."""

    events: list[RuntimeEvent] = field(default_factory=list)
    outbound: list[OutboundMessage | Progress] = field(default_factory=list)  # On the bus.

    @property
    def replies(self) -> list[str]:
        return [sent.content for sent in self.outbound if isinstance(sent, OutboundMessage)]


@dataclass(repr=False, kw_only=True)
class Turn(Outside):
    number: int
    ctx: TurnContext  # The live object, as it is now.
    calls: list[Call]
    outcome: Outcome = "running"
    snapshots: dict[str, dict[str, Any]] = field(default_factory=dict)  # `ctx` after each state.
    requests: list[LLMRequest] = field(default_factory=list)
    responses: list[LLMResponse | ProviderError] = field(default_factory=list)
    streamed_requests: list[bool] = field(default_factory=list)
    hooks: list[str] = field(default_factory=list)
    tool_runs: list[list[Any]] = field(default_factory=list)
    retry_sleeps: list[float] = field(default_factory=list)
    # These three are for a direct call: its progress, and what it returned or raised.
    callbacks: list[Progress] = field(default_factory=list)
    returned: OutboundMessage | None = None
    raised: Exception | None = None

    def __repr__(self) -> str:
        return f"<Turn {self.number} of {self.ctx.session_key!r}: {self.outcome}>"

    @property
    def trace(self) -> list[StateTraceEntry]:
        return self.ctx.trace

    @property
    def states(self) -> list[str]:
        """The names of the states in the trace."""
        return [entry.state.name for entry in self.trace]

    @property
    def replies(self) -> list[str]:
        return super().replies + ([self.returned.content] if self.returned else [])


@dataclass(frozen=True)
class Disk:
    """The workspace at one moment."""

    files: dict[str, bytes]  # By path in the workspace.
    session_files: dict[str, str]  # The path of each session key that the scenario used.

    def session(self, key: str = "cli:direct") -> list[Json]:
        """The readable records of a session's file."""
        return self.records(self.session_files.get(key, ""))

    def checkpoint(self, key: str = "cli:direct") -> list[Json]:
        """The records of a session's checkpoint; none if there is no checkpoint."""
        return self.records(self.session_files.get(key, "").replace("sessions/", "checkpoints/", 1))

    def records(self, path: str) -> list[Json]:
        records = []
        for line in self.files.get(path, b"").splitlines():
            with suppress(ValueError):
                records.append(load_line(line))
        return records


@dataclass(frozen=True, repr=False)
class Evidence:
    """Everything that a run left behind. In a notebook it draws itself."""

    turns: list[Turn]
    outside: Outside
    timeline: list[Moment]
    log: list[Entry]
    disk: Disk  # After the last step, with no shutdown.
    crashes: list[Disk]  # The same, at each crash.
    loose_ends: list[str]  # Parts of the scenario that never came into play.

    def __repr__(self) -> str:
        return f"<Evidence of {len(self.turns)} turn(s)>"

    def _repr_html_(self) -> str:
        from nanocore.workbook.lab import draw  # It is built on this module.

        return draw.overview(self)._repr_html_()
