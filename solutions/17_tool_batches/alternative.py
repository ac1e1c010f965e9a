from bisect import bisect
from itertools import accumulate, groupby

from nanocore import AgentHook


def grouped(calls):
    return [list(group) for _, group in groupby(calls, lambda c: c[1] == "safe" or c[0])]


def length(calls):
    return sum(max(call[2] for call in batch) for batch in grouped(calls))


def predict_batches(calls):
    return [[call[0] for call in batch] for batch in grouped(calls)]


def predict_times(calls):
    batches = grouped(calls)
    starts = accumulate(map(length, batches), initial=0)
    return {id: (t, t + ms) for b, t in zip(batches, starts, strict=False) for id, _, ms in b}


def predict_orders(calls):
    finished = [c[0] for batch in grouped(calls) for c in sorted(batch, key=lambda c: c[2])]
    return {"finished": finished, "stored": [call[0] for call in calls]}


def predict_request(model_ms, rounds, sent_at):
    looks = list(accumulate([*(model_ms + length(calls) for calls in rounds), model_ms]))
    return bisect(looks, sent_at) + 2 if sent_at < looks[-1] else None


class BatchLog(AgentHook):
    def __init__(self):
        self.batches, self.gathering = {}, {}

    async def on_tool_start(self, context, call):
        self.gathering.setdefault(context.session_key, []).append(call.id)

    async def on_tool_end(self, context, result):
        if batch := self.gathering.pop(context.session_key, None):
            self.batches.setdefault(context.session_key, []).append(batch)


def tool_time(entries, key):
    work, busy = 0, set()
    for entry in entries:
        if entry.event == "nanocore.tool.finished" and entry.scope("nanocore.session.key") == key:
            end, took = round(entry.time * 1000), round(entry.fields["duration_ms"])
            work += took
            busy.update(range(end - took, end))
    return {"work_ms": work, "wall_ms": len(busy)}
