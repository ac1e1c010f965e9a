"""An event loop on simulated time. Where a real one would wait, it moves the clock instead."""

import asyncio
import contextvars
import ctypes
import selectors
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Executor, Future
from typing import Any, TypeVar, TypeVarTuple

from nanocore.workbook.lab.scenario import ScenarioError

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

EPOCH = 1_767_225_600.0  # 2026-01-01T00:00:00Z
MAX_SECONDS = 86_400.0

# Each is shown the tasks that a run leaves waiting, just before they are cancelled.
leftover_watchers: list[Callable[[set[asyncio.Task[Any]]], None]] = []


class SimulatedClock:
    def __init__(self) -> None:
        self.elapsed = 0.0

    def now(self) -> float:
        return EPOCH + self.elapsed

    def monotonic(self) -> float:
        return self.elapsed


class _SkipWaiting(selectors.SelectSelector):
    """The loop calls `select` to sleep until its next timer, or with None if it has no timer."""

    def __init__(self, loop: "SimulatedLoop") -> None:
        super().__init__()
        self._loop = loop

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout is None or (timeout > 0 and not self._loop.time_passes):
            self._loop.stop()
        else:
            self._loop.clock.elapsed += timeout
            if self._loop.clock.elapsed > MAX_SECONDS:
                raise ScenarioError("A simulated day has passed, and something is still waiting.")
        return []


class SimulatedLoop(asyncio.SelectorEventLoop):
    """Does no real input or output, and runs work meant for a thread on the spot."""

    def __init__(self, clock: SimulatedClock) -> None:
        self.clock = clock
        self.time_passes = True
        super().__init__(_SkipWaiting(self))

    def time(self) -> float:
        return self.clock.elapsed

    def run_in_executor(
        self, executor: Executor | None, func: Callable[[*Ts], T], *args: *Ts
    ) -> asyncio.Future[T]:
        future: asyncio.Future[T] = self.create_future()
        try:
            future.set_result(func(*args))
        except Exception as failure:
            future.set_exception(failure)
        return future

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Start a task that inherits no log scope or other context from the caller."""
        return self.create_task(work, context=contextvars.Context())

    def wind_down(self) -> None:
        """Cancel what is left, let it clean up, and close."""
        for watcher in leftover_watchers:
            watcher(asyncio.all_tasks(self))
        for task in asyncio.all_tasks(self):
            task.cancel()
        self.time_passes = False
        self.run_forever()
        self.abandon()

    def abandon(self) -> None:
        """Stop for good, as `kill -9` would: no `finally` block of any task ever runs.

        Python runs those blocks when it frees a coroutine, even at exit. A reference that is
        never given back keeps it from doing so.
        """
        if tasks := asyncio.all_tasks(self):
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(tasks))
        self.close()


def outside_any_loop(work: Callable[[], T]) -> T:
    """Call `work` where it may run a loop. A notebook's thread is already running one."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return _in_a_thread(work)
    return work()


def _in_a_thread(work: Callable[[], T]) -> T:
    outcome: Future[T] = Future()

    def call() -> None:
        try:
            outcome.set_result(work())
        except BaseException as failure:
            outcome.set_exception(failure)

    threading.Thread(target=call, daemon=True).start()
    return outcome.result()


def simulate(work: Coroutine[Any, Any, T]) -> T:
    """Like `asyncio.run`, but sleeping takes no real time and a deadlock is an error."""
    loop = SimulatedLoop(SimulatedClock())
    task = loop.create_task(work)
    task.add_done_callback(lambda _: loop.stop())

    def drive() -> T:
        try:
            loop.run_forever()
            if not task.done():
                raise ScenarioError("Everything is waiting, and nothing is left to wake it.")
            return task.result()
        finally:
            loop.wind_down()

    return outside_any_loop(drive)
