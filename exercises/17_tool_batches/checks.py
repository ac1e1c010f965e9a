import asyncio
import copy
from itertools import count

from nanocore import Tool, ToolCall
from nanocore.agent.runner import AgentRunner
from nanocore.bus.events import InboundMessage
from nanocore.tools.registry import ToolRegistry
from nanocore.workbook import lab
from nanocore.workbook.course.kit import Slips, cases, expect, forbid, points, require, situation

RUNTIME = ("nanocore.agent", "nanocore.session", "nanocore.tools", "nanocore.workbook.lab")
KEY = "lab:a"
PLAIN_NAMES = {kind: kind for kind in ("safe", "unsafe", "unknown")}
BATCHES = (
    "Only safe calls that stand side by side share a batch, so that none overtakes an unsafe one. "
    "Nothing says that an unknown tool is safe."
)

TWO_SAFE = [("c1", "safe", 300), ("c2", "safe", 100)]
EVERY_KIND = [
    *TWO_SAFE,
    ("c3", "unsafe", 200),
    ("c4", "unsafe", 100),
    ("c5", "safe", 400),
    ("c6", "unknown", 0),
    ("c7", "safe", 200),
]


class Wait(Tool):
    description = "Take some time."

    def __init__(self, name, safe):
        self.name, self.parameters = name, {"type": "object"}
        self.concurrency_safe = safe

    async def execute(self, ms):
        await asyncio.sleep(ms / 1000)
        return "Done."


def tools(names):
    return [Wait(names["safe"], safe=True), Wait(names["unsafe"], safe=False)]


def any_calls(rng, others=("unsafe", "unsafe", "unknown"), ids=None, size=5):
    ids = ids or iter(rng.sample(range(1, 100), size + 2))
    kinds = rng.choices(["safe"] * 4 + list(others), k=rng.randint(size - 2, size))
    at = rng.randint(0, len(kinds))
    kinds[at:at] = ["safe", "safe"]
    times = rng.sample(range(100, 1000, 50), len(kinds))
    return [
        (f"c{next(ids)}", kind, 0 if kind == "unknown" else ms)
        for kind, ms in zip(kinds, times, strict=True)
    ]


def any_rounds(rng, number):
    ids = count(1)
    return [any_calls(rng, ["unsafe"] * 3, ids, size=2) for _ in range(number)]


def tool_calls(calls, names):
    return [ToolCall(id, names[kind], {"ms": ms}) for id, kind, ms in calls]


def batches_of(calls):
    registry = ToolRegistry(tools(PLAIN_NAMES))
    batches = AgentRunner._partition_tool_batches(registry, tool_calls(calls, PLAIN_NAMES))
    return [[call.id for call in batch] for batch in batches]


def run(chats, model_ms=0, more=(), names=PLAIN_NAMES, **parts):
    """Start one turn in each session at once. `chats` has each session's rounds."""

    def model(request):
        rounds = chats[request.messages[1].content]
        done = sum(message.role == "assistant" for message in request.messages)
        calls = tool_calls(rounds[done], names) if done < len(rounds) else ()
        return lab.Reply("" if calls else "Done.", calls, seconds=model_ms / 1000)

    steps = [*(lab.Send(key, key, wait=False) for key in chats), *more]
    return lab.run(lab.Scenario(path="bus", model=model, steps=steps), tools=tools(names), **parts)


def moments(evidence, event):
    """When each call logged an event, in the order of the log."""
    start = evidence.log[0].time
    return {
        entry.scope("nanocore.tool.call_id"): round((entry.time - start) * 1000)
        for entry in evidence.log
        if entry.event == event
    }


def describe(calls):
    situation("The reply has these calls." + "".join(f"\n  {call}" for call in calls))


def describe_chats(chats, more=""):
    lines = "".join(f"\n  {key}: {calls}" for key, rounds in chats.items() for calls in rounds)
    situation(f"{more}These sessions run at once. Each line is one round.{lines}")


def predicting():
    return forbid(*RUNTIME, because="a prediction is worked out without running anything")


@points(2)
@cases(TWO_SAFE, EVERY_KIND, seeded=6, make=any_calls)
def test_batches_are_predicted(answer, case):
    """predict_batches gives the ids in each batch."""
    describe(case)
    with predicting():
        predicted = answer.predict_batches(list(case))
    expect(predicted, batches_of(case), "the batches", why=BATCHES)


@points(2)
@cases(TWO_SAFE, EVERY_KIND, seeded=1, make=any_calls)
def test_times_are_predicted(answer, case):
    """predict_times gives the start and end of every call."""
    describe(case)
    evidence = run({KEY: [case]})
    starts = moments(evidence, "nanocore.tool.started")
    ends = moments(evidence, "nanocore.tool.finished")
    with predicting():
        predicted = answer.predict_times(list(case))
    why = f"A batch's calls start together, once the slowest of the last batch has ended. {BATCHES}"
    expect(predicted, {id: [starts[id], ends[id]] for id in starts}, "the times", why=why)


@points(2)
@cases(EVERY_KIND, seeded=2, make=any_calls)
def test_orders_are_predicted(answer, case):
    """predict_orders gives the order in which calls finish, and that in which they are stored."""
    describe(case)
    evidence = run({KEY: [case]})
    finished = list(moments(evidence, "nanocore.tool.finished"))
    stored = [r["tool_call_id"] for r in evidence.disk.session(KEY) if "tool_call_id" in r]
    with predicting():
        predicted = answer.predict_orders(list(case))
    why = (
        "Within a batch the quickest call finishes first. Results are stored in the order of the "
        "calls, so that the history does not depend on timing."
    )
    expect(predicted, {"finished": finished, "stored": stored}, "the orders", why=why)


def any_arrival(rng):
    rounds = any_rounds(rng, rng.randint(2, 3))
    return 100 * rng.randint(2, 9), rounds, rng.randrange(25, 2000 * len(rounds), 50)


@points(3)
@cases(
    (500, [TWO_SAFE], 250),
    (500, [TWO_SAFE], 850),
    (500, [TWO_SAFE], 1350),
    (500, [], 250),
    (200, [EVERY_KIND], 1350),
    seeded=2,
    make=any_arrival,
)
def test_a_late_message_is_predicted(answer, case):
    """predict_request gives the first request of the turn to hold a message sent during it."""
    model_ms, rounds, sent_at = case
    situation(
        f"Each request takes {model_ms} ms, and the message is sent at {sent_at} ms. "
        f"The turn has {len(rounds)} round(s) of calls." + "".join(f"\n  {r}" for r in rounds)
    )

    async def send_later(agent):
        await asyncio.sleep(sent_at / 1000)
        await agent.bus.publish_inbound(InboundMessage("lab", "user", "a", "And this."))

    requests = run({KEY: rounds}, model_ms, [lab.Do(send_later)]).turns[0].requests
    holding = (n for n, r in enumerate(requests, 1) if r.messages[-1].content == "And this.")
    with predicting():
        predicted = answer.predict_request(model_ms, copy.deepcopy(rounds), sent_at)
    why = (
        "A request that is under way cannot be changed, and nothing may come between calls and "
        "their results. So the runner looks for messages after a round's last tool, and once more "
        "after an answer in text. After that the turn is over."
    )
    expect(predicted, next(holding, None), "the number of the request", why=why)


def any_chats(rng):
    return {f"lab:{name}": any_rounds(rng, 2) for name in rng.sample("abcdefgh", 2)}


@points(2)
@cases({KEY: [EVERY_KIND[:5]]}, seeded=1, make=any_chats)
def test_batches_are_observed(answer, rng, case):
    """BatchLog gathers the batches of each session, while sessions overlap."""
    describe_chats(case)
    hook, slips = answer.BatchLog(), Slips()
    names = {kind: f"tool_{rng.getrandbits(32):08x}" for kind in PLAIN_NAMES}
    run(case, 130, names=names, hooks=[hook], logger=slips)
    slips.raise_first()
    batches = {key: [b for calls in case[key] for b in batches_of(calls)] for key in case}
    expect(hook.batches, batches, "the batches")


@points(2)
@cases({KEY: [TWO_SAFE]}, seeded=1, make=any_chats)
def test_tool_time_is_measured(answer, case):
    """tool_time gives the sum of one session's calls, and the time that they really took."""
    evidence = run(case, 130)
    for turn in evidence.turns:
        key = turn.ctx.session_key
        describe_chats(case, f"The key is {key!r}, and each request takes 130 ms. ")
        work = sum(ms for calls in case[key] for _, _, ms in calls)
        wall = turn.ctx.latency_ms - 130 * len(turn.requests)
        figures = answer.tool_time(list(evidence.log), key)
        expect(figures, {"work_ms": work, "wall_ms": wall}, "the figures")
