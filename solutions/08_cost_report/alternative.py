from collections import Counter

from nanocore import AgentHook


def cost(usage, price):
    full = usage.prompt_tokens * price["input"] + usage.completion_tokens * price["output"]
    discount = usage.cached_tokens * (price["input"] - price["cached"])
    return (full - discount) * 1e-6


class CostMeter(AgentHook):
    """Keeps each run's live context, and does all the sums when it is asked."""

    def __init__(self, prices):
        self.prices, self.contexts, self.waited = prices, [], Counter()

    async def before_run(self, context):
        self.contexts.append(context)

    async def on_event(self, event):
        if latency := getattr(event, "latency_ms", None):
            self.waited[event.session_key] += latency

    def report(self):
        return {context.session_key: self.row(context.session_key) for context in self.contexts}

    def row(self, key):
        runs = [context for context in self.contexts if context.session_key == key]
        try:
            total = sum(cost(run.usage, self.prices[run.model]) for run in runs)
        except KeyError:
            total = None
        return {
            "runs": len(runs),
            "tokens": sum(run.usage.total_tokens for run in runs),
            "estimated_tokens": sum(run.usage.estimated_tokens for run in runs),
            "cost": total,
            "waited_ms": self.waited[key],
        }
