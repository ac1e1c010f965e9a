"""Exercise 04: find the slow state. README.md has the task."""

from collections.abc import Callable

from nanocore import LLMRequest, LLMResponse
from nanocore.agent.turn import StateTraceEntry
from nanocore.log import Entry
from nanocore.providers.base import LLMProvider, OnDelta

# Predict


def predict_times(delays: list[tuple[str, int]]) -> dict[str, float]:
    """The milliseconds of "COMPACT", "RUN", "latency_ms" and "caller"."""
    raise NotImplementedError


# Observe


def read_trace(trace: list[StateTraceEntry]) -> dict[str, str | None]:
    """The names of the "slowest" state and of the one that "failed"."""
    raise NotImplementedError


class TimedProvider:
    """Passes each request on to `inner`, and adds the milliseconds it took to `durations`."""

    def __init__(self, inner: LLMProvider, now: Callable[[], float]) -> None:
        self.inner = inner
        self.now = now
        self.durations: list[float] = []

    async def chat(self, request: LLMRequest, on_delta: OnDelta | None = None) -> LLMResponse:
        raise NotImplementedError


def split_run(entries: list[Entry]) -> dict[str, float]:
    """The milliseconds of RUN that went on the "model", "waits", "tools" and "other" things."""
    raise NotImplementedError
