"""A thread that notices when the learner's code spins or waits for too long."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

TICK = 0.05
# Below this share of a core, code is waiting. Starved code on a busy machine still gets more.
IDLE_SHARE = 0.02


class Hung(KeyboardInterrupt):
    """Ends one of the learner's tests. As a KeyboardInterrupt, it gets out of an event loop."""


class _Budget:
    def __init__(self, cpu_seconds: float, idle_seconds: float) -> None:
        self.cpu_seconds = cpu_seconds
        self.idle_seconds = idle_seconds
        self._work: list[float] = []

    def spend(self, work: float) -> str | None:
        """Count the processor time of one tick, and say what is wrong if it was too much."""
        self._work.append(work)
        if sum(self._work) > self.cpu_seconds:
            return still_running(self.cpu_seconds)
        ticks = max(1, round(self.idle_seconds / TICK))
        if len(self._work) >= ticks and sum(self._work[-ticks:]) < IDLE_SHARE * self.idle_seconds:
            return (
                f"Your code was still waiting after {self.idle_seconds:g} s. "
                "Does it sleep, or wait for something that never comes?"
            )
        return None


def still_running(seconds: float) -> str:
    return f"Your code was still running after {seconds:g} s of work. Is there an endless loop?"


class Watchdog:
    """Does nothing until it is started, which it never is under a debugger."""

    def __init__(self) -> None:
        self._case: _Budget | None = None
        self._test: _Budget | None = None
        self._started = False

    def start(self, give_up: Callable[[str], None], each_tick: Callable[[], None]) -> None:
        self._started = True
        signal.signal(signal.SIGINT, self._interrupted)
        threading.Thread(target=self._watch, args=(give_up, each_tick), daemon=True).start()

    def begin_case(self, cpu_seconds: float, idle_seconds: float) -> None:
        self._case = _Budget(cpu_seconds, idle_seconds)
        self._arm_last_resort()

    @contextmanager
    def patience(self, seconds: float) -> Iterator[None]:
        """Raise `Hung` in the block after this much work or waiting. The case is not charged."""
        self._test = _Budget(seconds, seconds)
        self._arm_last_resort()
        try:
            yield
        finally:
            self._test = None
            self._arm_last_resort()

    def _arm_last_resort(self) -> None:
        # One long call into C, such as 9**9**9, keeps this thread from running at all.
        # SIGPROF ends the process without Python's help.
        if sys.platform != "win32" and self._started and (budget := self._test or self._case):
            signal.setitimer(signal.ITIMER_PROF, budget.cpu_seconds + 1)

    def _watch(self, give_up: Callable[[str], None], each_tick: Callable[[], None]) -> None:
        before = time.process_time() - time.thread_time()
        while True:
            _sleep(TICK)
            each_tick()
            now = time.process_time() - time.thread_time()
            work, before = now - before, now
            if (test := self._test) is not None:
                if not test.spend(work):
                    continue
                _interrupt_main_thread()  # If the test swallows this, the case starts to pay.
            if self._case and (complaint := self._case.spend(work)):
                give_up(complaint)

    def _interrupted(self, number: int, frame: FrameType | None) -> None:
        if self._test is not None:
            raise Hung


_sleep = time.sleep  # Kept, because a test of retries may well replace time.sleep.


def _interrupt_main_thread() -> None:
    if sys.platform == "win32":
        signal.raise_signal(signal.SIGINT)
    else:
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
