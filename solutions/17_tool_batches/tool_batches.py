"""Exercise 17: tool batches."""

from collections import Counter

from nanocore import AgentHook, HookContext, ToolCall
from nanocore.log import Entry
from nanocore.tools.base import ToolResult

Calls = list[tuple[str, str, int]]  # Each is (id, kind, milliseconds).

# Predict


def predict_batches(calls: Calls) -> list[list[str]]:
    batches: list[list[str]] = []
    previous = None
    for id, kind, _ in calls:
        if kind == previous == "safe":
            batches[-1].append(id)
        else:
            batches.append([id])
        previous = kind
    return batches


def predict_times(calls: Calls) -> dict[str, list[int]]:
    takes = {id: ms for id, _, ms in calls}
    times, now = {}, 0
    for batch in predict_batches(calls):
        times |= {id: [now, now + takes[id]] for id in batch}
        now += max(takes[id] for id in batch)
    return times


def predict_orders(calls: Calls) -> dict[str, list[str]]:
    ids, times = [id for id, _, _ in calls], predict_times(calls)
    # The sort is stable, so a call that takes no time stays behind the batch before it.
    return {"finished": sorted(ids, key=lambda id: times[id][1]), "stored": ids}


def predict_request(model_ms: int, rounds: list[Calls], sent_at: int) -> int | None:
    now = 0
    for number, calls in enumerate([*rounds, []], start=1):  # The answer has no calls.
        now += model_ms + max((end for _, end in predict_times(calls).values()), default=0)
        if sent_at < now:
            return number + 1
    return None


# Observe


class BatchLog(AgentHook):
    def __init__(self) -> None:
        self.batches: dict[str, list[list[str]]] = {}
        self._running = Counter[str]()  # By session, since their calls overlap.

    async def on_tool_start(self, context: HookContext, call: ToolCall) -> None:
        batches = self.batches.setdefault(context.session_key, [])
        if not self._running[context.session_key]:
            batches.append([])
        batches[-1].append(call.id)
        self._running[context.session_key] += 1

    async def on_tool_end(self, context: HookContext, result: ToolResult) -> None:
        self._running[context.session_key] -= 1


def tool_time(entries: list[Entry], key: str) -> dict[str, int]:
    changes = {"nanocore.tool.started": 1, "nanocore.tool.finished": -1}
    work = wall = before = 0.0
    running = 0
    for entry in entries:
        if entry.event in changes and entry.scope("nanocore.session.key") == key:
            work += running * (entry.time - before)
            wall += bool(running) * (entry.time - before)
            running, before = running + changes[entry.event], entry.time
    return {"work_ms": round(work * 1000), "wall_ms": round(wall * 1000)}
