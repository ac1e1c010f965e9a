"""Time and ids: the two things that differ from run to run, so the runtime takes both as parts."""

import os
import time


class Clock:
    """The real time. The lab has a subclass whose time is simulated."""

    def now(self) -> float:
        """Seconds since the epoch, for timestamps."""
        return time.time()

    def monotonic(self) -> float:
        """Seconds that never run backwards, for durations."""
        return time.perf_counter()


SYSTEM_CLOCK = Clock()


def ms_since(clock: Clock, started: float) -> float:
    """Milliseconds since an earlier reading of `clock.monotonic()`."""
    return round((clock.monotonic() - started) * 1_000_000) / 1000


def random_id() -> str:
    return os.urandom(4).hex()
