"""Time and ids: the two things that differ from run to run, so the runtime takes both as parts."""

import os
import time
from typing import Protocol


class Clock(Protocol):
    def now(self) -> float:
        """Seconds since the epoch, for timestamps."""

    def monotonic(self) -> float:
        """Seconds that never run backwards, for durations."""


class SystemClock:
    def now(self) -> float:
        return time.time()

    def monotonic(self) -> float:
        return time.perf_counter()


SYSTEM_CLOCK = SystemClock()


def ms_since(clock: Clock, started: float) -> float:
    """Milliseconds since an earlier reading of `clock.monotonic()`."""
    return round((clock.monotonic() - started) * 1_000_000) / 1000


def random_id() -> str:
    return os.urandom(4).hex()
