"""Exercise 04: find the slow state."""

from collections.abc import Callable

from nanocore import LLMRequest, LLMResponse
from nanocore.agent.turn import StateTraceEntry
from nanocore.log import Entry
from nanocore.providers.base import LLMProvider, OnDelta

# Predict


def predict_times(delays: list[tuple[str, int]]) -> dict[str, float]:
    def total(*kinds: str) -> int:
        return sum(ms for what, ms in delays if what in kinds)

    compact, run = total("summary"), total("reply", "failure", "wait", "tool")
    return {
        "COMPACT": compact,
        "RUN": run,
        "latency_ms": compact + run,  # It starts after the lock, and is read in SAVE.
        "caller": total("lock", "respond") + compact + run,
    }


# Observe


def read_trace(trace: list[StateTraceEntry]) -> dict[str, str | None]:
    slowest = max(trace, key=lambda entry: entry.duration_ms)
    failed = next((entry.state.name for entry in trace if entry.error), None)
    return {"slowest": slowest.state.name, "failed": failed}


class TimedProvider:
    def __init__(self, inner: LLMProvider, now: Callable[[], float]) -> None:
        self.inner = inner
        self.now = now
        self.durations: list[float] = []

    async def chat(self, request: LLMRequest, on_delta: OnDelta | None = None) -> LLMResponse:
        started = self.now()
        try:
            return await self.inner.chat(request, on_delta)
        finally:
            self.durations.append((self.now() - started) * 1000)


def split_run(entries: list[Entry]) -> dict[str, float]:
    parts = {"model": 0.0, "waits": 0.0, "tools": 0.0}
    for entry in entries:
        match entry.event:
            case "nanocore.model.replied" | "nanocore.model.failed":
                parts["model"] += entry.fields["duration_ms"]
            case "nanocore.model.retried":
                parts["waits"] += entry.fields["seconds"] * 1000
            case "nanocore.tool.finished":
                parts["tools"] += entry.fields["duration_ms"]
            case "nanocore.state.finished" if entry.fields["state"] == "RUN":
                return parts | {"other": entry.fields["duration_ms"] - sum(parts.values())}
            case "nanocore.state.finished":  # All that was counted belongs to an earlier state.
                parts = dict.fromkeys(parts, 0.0)
    raise ValueError("the turn did not reach the end of RUN")
