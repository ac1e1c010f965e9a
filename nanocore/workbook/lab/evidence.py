"""What the lab saw: a record, and beside it what only a live nanocore has."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, TypeVar

from nanocore import record as kinds
from nanocore.agent.turn import StateTraceEntry, TurnContext
from nanocore.bus.events import OutboundMessage, Progress
from nanocore.bus.runtime_events import RuntimeEvent
from nanocore.log import Entry
from nanocore.providers.base import LLMRequest, LLMResponse, ProviderError
from nanocore.record import Disk, Moment, Outcome, Record
from nanocore.record.views.marks import Mark, marks
from nanocore.record.views.timeline import overview
from nanocore.security.terminal import printable
from nanocore.workbook.lab.calls import Call

T = TypeVar("T")


class Derived(Generic[T]):
    """A field that is worked out from the turn's record, unless a caller gives it a value."""

    def __init__(self, derive: Callable[[Record], T]) -> None:
        self._derive = derive

    def __set_name__(self, _: type, name: str) -> None:
        self._name = name

    def __get__(self, turn: "Turn | None", _: type) -> T:
        given: Any = vars(turn)[self._name] if turn else ...  # A dataclass asks for its default.
        return self._derive(turn.record) if turn and given is ... else given

    def __set__(self, turn: "Turn", value: T) -> None:
        vars(turn)[self._name] = value


def _requests(record: Record) -> list[LLMRequest]:
    return [LLMRequest(each.model, each.messages, each.tools) for each in record.of(kinds.Request)]


def _streamed(record: Record) -> list[bool]:
    return [request.stream for request in record.of(kinds.Request)]


def _responses(record: Record) -> list[LLMResponse | ProviderError]:
    responses: list[LLMResponse | ProviderError] = []
    for moment in record.moments:
        match moment:
            case kinds.Response(_, reply):
                responses.append(reply)
            case kinds.Failure(_, str(error), status, code, retry_after):
                responses.append(ProviderError(error, status, code=code, retry_after=retry_after))
    return responses


def _tool_runs(record: Record) -> list[list[Any]]:
    runs: list[list[Any]] = []
    for moment in record.moments:
        match moment:
            case kinds.ToolStart(_, name, arguments):
                runs.append(["start", name, arguments])
            case kinds.ToolEnd(_, name, _, "finished" | "raised"):
                runs.append(["end", name])
    return runs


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
    parent: int = 0  # The turn inside which this one was started.
    outcome: Derived[Outcome] = Derived(lambda record: record.outcome)
    moments: list[Moment] = field(default_factory=list)
    snapshots: dict[str, dict[str, Any]] = field(default_factory=dict)  # `ctx` after each state.
    requests: Derived[list[LLMRequest]] = Derived(_requests)
    responses: Derived[list[LLMResponse | ProviderError]] = Derived(_responses)
    streamed_requests: Derived[list[bool]] = Derived(_streamed)
    hooks: list[str] = field(default_factory=list)
    tool_runs: Derived[list[list[Any]]] = Derived(_tool_runs)
    retry_sleeps: list[float] = field(default_factory=list)
    # These three are for a direct call: its progress, and what it returned or raised.
    callbacks: list[Progress] = field(default_factory=list)
    returned: OutboundMessage | None = None
    raised: Exception | None = None

    def __repr__(self) -> str:
        return f"<Turn {self.number} of {self.ctx.session_key!r}: {self.outcome}>"

    @property
    def record(self) -> Record:
        return Record(tuple(self.moments))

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


@dataclass(frozen=True, repr=False)
class Evidence:
    """Everything that a run left behind. In a notebook it draws itself."""

    record: Record
    turns: list[Turn]
    outside: Outside
    log: list[Entry]
    loose_ends: list[str]  # Parts of the scenario that never came into play.
    errors: list[Exception]  # Those that the runtime got over, and the scenario did not ask for.

    def __repr__(self) -> str:
        return f"<Evidence of {len(self.turns)} turn(s)>"

    def _repr_html_(self) -> str:
        return overview(self)._repr_html_()

    @property
    def disk(self) -> Disk:
        """The workspace after the last step, with no shutdown."""
        return self.record.disk

    @property
    def crashes(self) -> list[Disk]:
        """The workspace at each crash."""
        return [crash.disk for crash in self.record.of(kinds.Crashed)]

    @cached_property
    def timeline(self) -> list[Mark]:
        return marks(self.record)


def describe_error(error: Exception) -> str:
    """An exception in one line, with the function that raised it."""
    frames = traceback.extract_tb(error.__traceback__)
    where = frames[-1].name if frames else "Something"
    return printable(f"{where} raised {type(error).__name__}: {error}")
