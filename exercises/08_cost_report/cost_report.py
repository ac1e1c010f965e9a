"""Exercise 08: a cost report. README.md has the task."""

from nanocore import AgentHook, HookContext, Usage
from nanocore.bus.runtime_events import RuntimeEvent, TurnCompleted

Price = dict[str, float]  # "input", "cached" and "output", each for a million tokens.


def cost(usage: Usage, price: Price) -> float:
    """What these tokens cost at this price."""
    raise NotImplementedError


class CostMeter(AgentHook):
    """Adds up what each session has spent. Override the callbacks that suit."""

    def __init__(self, prices: dict[str, Price]) -> None:
        self.prices = prices

    def on_event(self, event: RuntimeEvent) -> None:
        """Called with every runtime event."""

    def report(self) -> dict[str, dict]:
        """A row for each session that has had a run, by session key."""
        raise NotImplementedError
