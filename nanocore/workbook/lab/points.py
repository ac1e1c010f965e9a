"""The places at which a scenario can hold, slow down, fail or pause the runtime."""

import asyncio

from nanocore.agent.turn import TurnContext
from nanocore.agent.turn_scope import current_turn


class Points:
    """Belongs to one life of the runtime, so a crash forgets every hold."""

    def __init__(self) -> None:
        self.held: dict[str, asyncio.Event] = {}
        self.slow: dict[str, float] = {}
        self.failing: set[str] = set()
        self.pause_at: str | None = None
        self.paused: asyncio.Event | None = None
        self.paused_turn: TurnContext | None = None

    async def reach(self, point: str) -> None:
        if point == self.pause_at:
            self.pause_at, self.paused = None, asyncio.Event()
            self.paused_turn = current_turn.get(None)
            asyncio.get_running_loop().stop()
            await self.paused.wait()
        if point in self.held:
            await self.held[point].wait()
        if point in self.slow:
            await asyncio.sleep(self.slow[point])
        if point in self.failing:
            self.failing.remove(point)
            raise RuntimeError("scripted failure")

    def resume(self) -> None:
        if self.paused:
            self.paused.set()
            self.paused = None
