"""An event loop on simulated time. Where a real one would wait, it moves the clock instead."""

import asyncio
import contextvars
import ctypes
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import Any, NoReturn, TypeVar, TypeVarTuple

from nanocore.audit.staging.scenario import ScenarioError
from nanocore.clock import Clock

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

EPOCH = 1_767_225_600.0  # 2026-01-01T00:00:00Z
MAX_SECONDS = 86_400.0
NO_NETWORK = (
    "Something tried to reach the network, and the lab has none. To see a real model at work, run"
    " `nanocore agent --record FILE` and then `nanocore trace FILE`."
)

# Each is shown the tasks that a run leaves waiting, just before they are cancelled.
leftover_watchers: list[Callable[[set[asyncio.Task[Any]]], None]] = []


class SimulatedClock(Clock):
    def __init__(self) -> None:
        self.elapsed = 0.0

    def now(self) -> float:
        return EPOCH + self.elapsed

    def monotonic(self) -> float:
        return self.elapsed


class SimulatedLoop(asyncio.BaseEventLoop):
    """Has no socket and no thread. Work that is meant for a thread runs on the spot."""

    def __init__(self, clock: SimulatedClock) -> None:
        super().__init__()
        self.clock, self._selector = clock, self
        self.shortest_sleep: Callable[[], float] = lambda: 0.0  # A real timer can be late too.
        self._time_passes = True
        self._mistake: ScenarioError | None = None

    def settle(self, *, time_passes: bool = True) -> None:
        """Run until nothing is left to do or, if time may not pass, nothing but to wait."""
        self._time_passes = time_passes
        with _other_loop_set_aside():
            self.run_forever()
        if mistake := self._mistake:
            self._mistake = None
            raise mistake

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Start a task that inherits no log scope or other context from the caller."""
        return self.create_task(work, context=contextvars.Context())

    def wind_down(self) -> None:
        """Cancel what is left, let it clean up, and close."""
        for watcher in leftover_watchers:
            watcher(asyncio.all_tasks(self))
        for task in asyncio.all_tasks(self):
            task.cancel()
        self.settle(time_passes=False)
        self.abandon()

    def abandon(self) -> None:
        """Stop for good, as `kill -9` would: no `finally` block of any task ever runs.

        Python runs those blocks when it frees a coroutine, even at exit. A reference that is
        never given back keeps it from doing so.
        """
        if tasks := asyncio.all_tasks(self):
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(tasks))
        self.close()

    # What asyncio asks of a loop

    def time(self) -> float:
        return self.clock.elapsed

    def select(self, timeout: float | None) -> list[object]:
        """The loop calls this to sleep until its next timer, or with None if it has no timer."""
        if timeout is None or (timeout > 0 and not self._time_passes):
            self.stop()
        else:
            self.clock.elapsed += timeout and max(timeout, self.shortest_sleep())
            if self.clock.elapsed > MAX_SECONDS:
                raise ScenarioError("A simulated day has passed, and something is still waiting.")
        return []

    def run_in_executor(
        self, executor: Executor | None, func: Callable[[*Ts], T], *args: *Ts
    ) -> asyncio.Future[T]:
        future: asyncio.Future[T] = self.create_future()
        try:
            future.set_result(func(*args))
        except Exception as failure:
            future.set_exception(failure)
        return future

    async def getaddrinfo(self, *_: object, **__: object) -> NoReturn:
        # Raised here, it would be taken for a server that is down, and tried again.
        self._mistake = ScenarioError(NO_NETWORK)
        self.stop()
        await self.create_future()
        raise AssertionError("nothing completes that future")

    create_connection = sock_connect = getaddrinfo

    def _process_events(self, events: object) -> None:
        pass

    def _write_to_self(self) -> None:
        pass


@contextmanager
def _other_loop_set_aside() -> Iterator[None]:
    """A notebook's thread is already running a loop. In that same thread, Ctrl-C reaches us."""
    loop = asyncio._get_running_loop()
    task = asyncio.current_task() if loop else None
    if loop and task:
        asyncio._leave_task(loop, task)
    asyncio._set_running_loop(None)
    try:
        yield
    finally:
        asyncio._set_running_loop(loop)
        if loop and task:
            asyncio._enter_task(loop, task)


def simulate(work: Coroutine[Any, Any, T]) -> T:
    """Like `asyncio.run`, but sleeping takes no real time and a deadlock is an error."""
    loop = SimulatedLoop(SimulatedClock())
    task = loop.create_task(work)
    task.add_done_callback(lambda _: loop.stop())
    try:
        loop.settle()
        if not task.done():
            raise ScenarioError("Everything is waiting, and nothing is left to wake it.")
        return task.result()
    finally:
        loop.wind_down()
