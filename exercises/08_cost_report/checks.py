import copy
import inspect

from nanocore import AgentHook, ToolCall, Usage
from nanocore.bus.runtime_events import TurnCompleted
from nanocore.workbook import lab
from nanocore.workbook.course.kit import cases, expect, points, require, situation
from nanocore.workbook.lab import Hold, Release, Reply, Send, SwitchModel

TOTALS = ("runs", "tokens", "cost")


class Watched(AgentHook):
    """Passes everything on to the meter, and keeps the exceptions that the runtime would drop."""

    def __init__(self, meter):
        self.meter, self.errors = meter, []
        for name in vars(AgentHook):
            if not name.startswith("_"):
                callback = getattr(meter, name)
                require(inspect.iscoroutinefunction(callback), f"{name} must be an `async def`.")
                setattr(self, name, self.relay(callback))
        self.on_event = self.relay(meter.on_event)

    def relay(self, callback):
        async def call(*arguments):
            try:
                result = callback(*arguments)
                return await result if inspect.isawaitable(result) else result
            except Exception as error:
                self.errors.append(error)
                raise

        return call


class Books:
    """Makes up replies from counts of each kind of token, and so knows what they should cost."""

    def __init__(self, rng, models=("model-a",)):
        self.rng, self.rows, self.script, self.lines = rng, {}, [], []
        self.prices = {model: any_price(rng) for model in models}
        self.keys = [f"lab:{name}" for name in rng.sample(["oak", "elm", "ash", "fir", "yew"], 3)]

    def run(self, key, requests, model="model-a", answers=True):
        """The replies of one run. All but the last call a tool; that too, unless it `answers`."""
        row = self.rows.setdefault(key, {"runs": 0, "tokens": 0, "cost": 0})
        row["runs"] += 1
        replies = []
        for left in reversed(range(requests)):
            usage, amount = any_usage(self.rng, self.prices.get(model))
            row["tokens"] += usage.total_tokens
            row["cost"] = None if None in (amount, row["cost"]) else row["cost"] + amount
            calls = [] if answers and not left else [ToolCall("c1", "search", {})]
            seconds = self.rng.randint(1, 20) / 10
            replies.append(Reply("Well.", calls, usage=usage, seconds=seconds))
        usages = [reply.usage for reply in replies]
        counts = [(u.prompt_tokens, u.completion_tokens, u.cached_tokens) for u in usages]
        self.lines.append(f"\n  {key} on {model}: {counts}")
        self.script += replies
        return replies

    def play(self, answer, story, steps, **options):
        """Run the script with the learner's meter, and return the meter and the evidence."""
        prices = "".join(f"\n  {model}: {price}" for model, price in self.prices.items())
        runs = "".join(self.lines)
        situation(
            f"{story}\nEach run's reported requests, as (prompt, completion, cached):{runs}"
            f"\nThe prices:{prices}"
        )
        watched = Watched(answer.CostMeter(copy.deepcopy(self.prices)))
        options = {"model": self.script, "path": "bus"} | options
        scenario = lab.Scenario(steps=steps, tools=[lab.ScriptedTool("search", "Found")], **options)
        evidence = lab.run(
            scenario,
            hooks=[watched],
            setup=lambda agent: agent.runtime_events.subscribe(watched.on_event),
        )
        if watched.errors:
            raise watched.errors[0]
        return watched.meter, evidence


def any_price(rng):
    kinds = {"input": rng.randint(2, 6), "cached": rng.randint(1, 9) / 10}
    return kinds | {"output": rng.randint(8, 20)}


def any_usage(rng, price, kinds=("input", "cached", "output")):
    counts = {kind: 10 * rng.randint(1, 90) for kind in kinds}
    cached = counts.get("cached", 0)
    usage = Usage(counts.get("input", 0) + cached, counts.get("output", 0), cached)
    return usage, price and sum(price[kind] * counts[kind] for kind in kinds) / 1e6


def only(report, *names):
    """Just these figures, so that each check can be passed before the next is attempted."""
    if type(report) is not dict:
        return report
    return {
        key: {name: row[name] for name in names if name in row} if type(row) is dict else row
        for key, row in report.items()
    }


@points(2)
@cases(("input",), ("input", "output"), ("input", "cached", "output"), ("cached",))
def test_each_token_is_charged_once(answer, rng, case):
    """cost charges each token once, at the price of its kind."""
    price = any_price(rng)
    usage, amount = any_usage(rng, price, case)
    if case == ("input", "output"):
        usage += Usage(estimated_tokens=usage.total_tokens)
    situation(f"The usage and the price are:\n  {usage}\n  {price}")
    expect(answer.cost(usage, price), amount, "the cost")


@points(2)
@cases([1], [2], seeded=1, make=lambda rng: [rng.randint(1, 3), rng.randint(2, 3)])
def test_runs_are_added_up(answer, rng, case):
    """A session's row has the runs, tokens and cost of all its requests."""
    books = Books(rng)
    key, other, _ = books.keys
    for requests in case:
        books.run(key, requests)
    story = f"{key} sends {len(case)} message(s), and {other} sends only /help."
    meter, _ = books.play(answer, story, [*[Send("Go.", key)] * len(case), Send("/help", other)])
    for what in ("the report", "the report when it is asked for again"):
        expect(only(meter.report(), *TOTALS), books.rows, what)


@points(1)
def test_estimates_are_told_apart(answer, rng):
    """estimated_tokens is the part of tokens that no provider reported."""
    books = Books(rng)
    key = books.keys[0]
    books.run(key, rng.randint(1, 2), answers=False)
    books.script += ["Well. " * rng.randint(1, 30)] * 2
    story = "The first run's last request reports no usage, and nor does the second run."
    meter, evidence = books.play(answer, story, [Send("Go.", key)] * 2)
    usage = sum((turn.ctx.usage for turn in evidence.turns), Usage())
    row = {"tokens": usage.total_tokens, "estimated_tokens": usage.estimated_tokens}
    expect(only(meter.report(), *row), {key: row}, "the report")


@points(2)
def test_sessions_are_kept_apart(answer, rng):
    """Runs that overlap are each charged to their own session."""
    books = Books(rng)
    first, second, _ = books.keys
    held = books.run(first, 3)
    between = books.run(second, rng.randint(1, 3))
    story = f"{first} is waiting for its second reply while {second} has a whole turn."
    steps = [Hold("model:2"), Send("Go.", first), Send("Go.", second), Release("model:2")]
    meter, _ = books.play(answer, story, steps, model=[*held[:2], *between, held[2]])
    expect(only(meter.report(), *TOTALS), books.rows, "the report")


@points(1)
def test_a_run_is_priced_by_its_model(answer, rng):
    """Each run is charged at the price of the model that it began with."""
    other = f"model-{rng.choice('bcdef')}"
    books = Books(rng, ["model-a", other])
    key = books.keys[0]
    books.run(key, 2)
    books.run(key, rng.randint(1, 2), other)
    story = f"The model is switched to {other} in the middle of the first run."
    steps = [Hold("model:1"), Send("Go.", key), SwitchModel(other), Release("model:1")]
    meter, _ = books.play(answer, story, [*steps, Send("Go.", key)])
    expect(only(meter.report(), *TOTALS), books.rows, "the report")


@points(1)
def test_an_unknown_price_is_not_zero(answer, rng):
    """After a run on a model with no price, that session's cost is None from then on."""
    books = Books(rng)
    key, other, _ = books.keys
    steps = []
    for session, model in ((key, "model-x"), (key, "model-a"), (other, "model-a")):
        books.run(session, 1, model)
        steps += [SwitchModel(model), Send("Go.", session)]
    meter, _ = books.play(answer, "There is no price for model-x.", steps)
    expect(only(meter.report(), *TOTALS), books.rows, "the report")


@points(2)
@cases(
    "ends with a failed request",
    "reaches the limit on iterations",
    "is ended by /stop",
    "fails at its first request, and a second run works",
)
def test_a_run_counts_however_it_ends(answer, rng, case):
    """A run that fails, reaches the limit or is stopped is charged for what was answered."""
    books = Books(rng)
    key, answered = books.keys[0], 1 if "/stop" in case else rng.randint(2, 3)
    books.run(key, 0 if "first" in case else answered, answers="limit" in case)
    steps, options = [Send("Go.", key)], {}
    if "first" in case:
        books.script.append(Reply(error="refused", status=400))
        books.run(key, 1)
        steps *= 2
    elif "failed" in case:
        books.script.append(Reply(error="refused", status=400))
    elif "limit" in case:
        options = {"max_iterations": answered - 1}
    else:
        steps = [Hold("tool:search"), *steps, Send("/stop", key)]
    meter, _ = books.play(answer, f"The run {case}.", steps, **options)
    expect(only(meter.report(), *TOTALS), books.rows, "the report")


@points(2)
def test_waiting_is_added_up(answer, rng):
    """waited_ms is the sum of the latencies that TurnCompleted announced for the session."""
    books = Books(rng)
    key, direct, idle = books.keys
    for session in (key, key, direct):
        books.run(session, rng.randint(1, 2))
    steps = [Send("Go.", key), Send("/help", key), Send("Go.", key), Send("/help", idle)]
    story = (
        f"On the bus, {key} sends a message, /help and another message, and {idle} sends only "
        f"/help. {direct} has a direct turn, which announces no TurnCompleted."
    )
    meter, evidence = books.play(answer, story, [*steps, Send("Go.", direct, path="direct")])
    ended = [e for turn in evidence.turns for e in turn.events if isinstance(e, TurnCompleted)]
    rows = {key: {"waited_ms": ended[0].latency_ms + ended[2].latency_ms}, direct: {"waited_ms": 0}}
    expect(only(meter.report(), "waited_ms"), rows, "the report")
