"""The places at which a scenario can hold, slow down, fail or pause an agent."""

import asyncio
from collections.abc import Callable
from contextvars import Context, copy_context

SCRIPTED_FAILURE = "scripted failure"
KILL = "topic:kill"  # Whatever reaches it waits there, and the step loop then kills the agent.


class Points:
    def __init__(self) -> None:
        self.held: dict[str, asyncio.Event] = {}
        self.waiting: set[str] = set()  # The held points that something has reached.
        self.slow: dict[str, float] = {}
        self.failing: set[str] = set()
        self.pause_at: str | None = None
        self.paused: asyncio.Event | None = None
        self.paused_in = Context()  # That of the task which reached the pause.
        self.on_hold: Callable[[], object] = lambda: None

    @property
    def is_holding(self) -> bool:
        return KILL in self.waiting or not self.waiting.isdisjoint(self.held)

    async def reach(self, point: str) -> None:
        if point == self.pause_at:
            self.pause_at, self.paused, self.paused_in = None, asyncio.Event(), copy_context()
            asyncio.get_running_loop().stop()
            await self.paused.wait()
        if point in self.held or point == KILL:
            self.waiting.add(point)
            self.on_hold()
            await self.held.get(point, asyncio.Event()).wait()
            self.waiting.discard(point)
        if point in self.slow:
            await asyncio.sleep(self.slow[point])
        if point in self.failing:
            self.failing.remove(point)
            raise RuntimeError(SCRIPTED_FAILURE)

    def resume(self) -> None:
        if self.paused:
            self.paused.set()
            self.paused = None

    def forget(self) -> None:
        """After a crash nothing is held, and whatever was waiting never goes on."""
        self.held, self.slow, self.failing, self.paused_in = {}, {}, set(), Context()
        self.waiting = set()
