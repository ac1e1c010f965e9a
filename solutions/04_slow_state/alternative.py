from nanocore import ProviderError
from nanocore.workbook.logs import select

COUNTS_IN = {"lock": [], "respond": [], "summary": ["COMPACT", "latency_ms"]}


def predict_times(delays):
    times = dict.fromkeys(["caller", "latency_ms", "RUN", "COMPACT"], 0)
    for what, ms in delays:
        for key in ["caller", *COUNTS_IN.get(what, ["RUN", "latency_ms"])]:
            times[key] += ms
    return times


def read_trace(trace):
    ranked = sorted(trace, key=lambda entry: -round(entry.duration_ms))
    last = trace[-1]
    return {"failed": None if last.event else last.state.name, "slowest": ranked[0].state.name}


class TimedProvider:
    def __init__(self, inner, now):
        self._ask, self._ms, self.durations = inner.chat, lambda: round(now() * 1000), []

    async def chat(self, request, on_delta=None):
        before = self._ms()
        try:
            response = await self._ask(request, on_delta=on_delta)
        except ProviderError:
            self.durations += [self._ms() - before]
            raise
        self.durations += [self._ms() - before]
        return response


def split_run(entries):
    ends = {e.fields["state"]: n for n, e in enumerate(entries) if "state" in e.fields}
    inside = entries[ends["BUILD"] : ends["RUN"] + 1]

    def add(pattern, field):
        return sum(e.fields.get(field, 0) for e in select(inside, pattern))

    model, tools = add("nanocore.model", "duration_ms"), add("nanocore.tool", "duration_ms")
    waits = 1000 * add("*.retried", "seconds")
    other = 1000 * (inside[-1].time - inside[0].time) - model - tools - waits
    return {"model": model, "tools": tools, "waits": waits, "other": other}
