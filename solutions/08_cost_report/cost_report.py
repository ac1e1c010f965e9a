"""Exercise 08: a cost report."""

from dataclasses import asdict, dataclass

from nanocore import AgentHook, HookContext, Usage
from nanocore.bus.runtime_events import RuntimeEvent, TurnCompleted

Price = dict[str, float]  # "input", "cached" and "output", each for a million tokens.


def cost(usage: Usage, price: Price) -> float:
    fresh = usage.prompt_tokens - usage.cached_tokens
    return (
        fresh * price["input"]
        + usage.cached_tokens * price["cached"]
        + usage.completion_tokens * price["output"]
    ) / 1_000_000


@dataclass
class Row:
    runs: int = 0
    tokens: int = 0
    estimated_tokens: int = 0
    cost: float | None = 0.0
    waited_ms: int = 0


class CostMeter(AgentHook):
    def __init__(self, prices: dict[str, Price]) -> None:
        self.prices = prices
        self._rows: dict[str, Row] = {}

    async def on_finally(self, context: HookContext) -> None:
        # Every run comes here exactly once, and by now its usage is the whole total.
        row = self._rows.setdefault(context.session_key, Row())
        row.runs += 1
        row.tokens += context.usage.total_tokens
        row.estimated_tokens += context.usage.estimated_tokens
        price = self.prices.get(context.model)
        if price is None or row.cost is None:
            row.cost = None
        else:
            row.cost += cost(context.usage, price)

    def on_event(self, event: RuntimeEvent) -> None:
        if isinstance(event, TurnCompleted) and event.latency_ms is not None:
            self._rows[event.session_key].waited_ms += event.latency_ms

    def report(self) -> dict[str, dict]:
        return {key: asdict(row) for key, row in self._rows.items()}
