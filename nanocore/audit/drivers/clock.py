"""Puts an agent's file on simulated time, for where it reads a clock or sleeps without asyncio."""

import datetime
import time
from types import ModuleType, SimpleNamespace
from typing import Self

from nanocore.audit.staging.simulation import SimulatedClock


def set_clock(module: ModuleType, clock: SimulatedClock) -> None:
    """Only that file's own names are changed, so no other code in the process notices."""

    class Now(datetime.datetime):
        @classmethod
        def now(cls, tz: datetime.tzinfo | None = None) -> Self:
            return cls.fromtimestamp(clock.now(), tz)

    def sleep(seconds: float) -> None:
        clock.elapsed += seconds

    def strftime(form: str, *when: time.struct_time) -> str:
        return time.strftime(form, *when or [time.localtime(clock.now())])

    times = {"time": clock.now, "sleep": sleep, "strftime": strftime}
    times |= dict.fromkeys(["monotonic", "perf_counter"], clock.monotonic)
    swaps: dict[int, object] = {id(getattr(time, name)): ours for name, ours in times.items()}
    swaps[id(time)] = SimpleNamespace(**vars(time) | times)
    swaps[id(datetime)] = SimpleNamespace(**vars(datetime) | {"datetime": Now})
    swaps[id(datetime.datetime)] = Now
    vars(module).update({name: swaps.get(id(value), value) for name, value in vars(module).items()})
