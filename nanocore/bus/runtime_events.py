"""Runtime events say what a screen should show now. They are not stored and not replayed."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from nanocore import log

RunStatus = Literal["running", "idle"]
GoalStatus = Literal["active", "completed"]


@dataclass(frozen=True)
class SessionTurnStarted:
    session_key: str


@dataclass(frozen=True)
class TurnRunStatusChanged:
    session_key: str
    status: RunStatus


@dataclass(frozen=True)
class TurnCompleted:
    session_key: str
    latency_ms: int | None  # None if the turn never reached SAVE.


@dataclass(frozen=True)
class GoalStateChanged:
    session_key: str
    status: GoalStatus
    objective: str


@dataclass(frozen=True)
class RuntimeModelChanged:
    model: str


RuntimeEvent = (
    SessionTurnStarted
    | TurnRunStatusChanged
    | TurnCompleted
    | GoalStateChanged
    | RuntimeModelChanged
)
Subscriber = Callable[[RuntimeEvent], object]


class RuntimeEventBus:
    """Calls each subscriber in turn. An event with no subscriber is simply gone."""

    def __init__(self) -> None:
        self._subscribers: list[Subscriber] = []

    def subscribe(self, subscriber: Subscriber) -> Callable[[], None]:
        """Add a plain or async function, and return the function that removes it again."""
        self._subscribers.append(subscriber)
        return lambda: self._subscribers.remove(subscriber)

    async def publish(self, event: RuntimeEvent) -> None:
        for subscriber in list(self._subscribers):
            try:
                if inspect.isawaitable(result := subscriber(event)):
                    await result
            except Exception as failure:
                report = f"A subscriber failed on {type(event).__name__}: {failure!r}"
                log.error("nanocore.subscriber.failed", report)


class RuntimeEventPublisher:
    """The runtime's side of the event bus: one method for each thing it can announce."""

    def __init__(self, bus: RuntimeEventBus) -> None:
        self._bus = bus

    async def session_turn_started(self, session_key: str) -> None:
        await self._bus.publish(SessionTurnStarted(session_key))

    async def run_status_changed(self, session_key: str, status: RunStatus) -> None:
        await self._bus.publish(TurnRunStatusChanged(session_key, status))

    async def turn_completed(self, session_key: str, latency_ms: int | None) -> None:
        await self._bus.publish(TurnCompleted(session_key, latency_ms))

    async def goal_changed(self, session_key: str, status: GoalStatus, objective: str) -> None:
        await self._bus.publish(GoalStateChanged(session_key, status, objective))

    async def model_changed(self, model: str) -> None:
        await self._bus.publish(RuntimeModelChanged(model))
