import inspect
from collections import defaultdict
from dataclasses import replace

from nanocore import AgentHook, Tool, ToolCall
from nanocore.workbook import lab
from nanocore.workbook.course.kit import cases, expect, points, require, situation
from nanocore.workbook.lab import Hold, Release, Reply, Send

NAMES = ["search", "weather", "translate", "lint", "scan", "fetch"]
WORDS = ["heron", "otter", "lichen", "basalt", "quince", "fjord"]
RUNS, REFUSED = "let through", "refused"


class Watched(AgentHook):
    """Passes everything on to the guard. Keeps its answers, and exceptions that it raises."""

    def __init__(self, guard):
        self.reasons, self.errors = defaultdict(list), []
        for name in vars(AgentHook):
            if not name.startswith("_"):
                callback = getattr(guard, name)
                require(inspect.iscoroutinefunction(callback), f"{name} must be an `async def`.")
                setattr(self, name, self.relay(name, callback))

    def relay(self, name, callback):
        async def call(context, *arguments):
            try:
                result = await callback(context, *arguments)
            except Exception as error:
                self.errors.append(error)
                raise
            if name == "refuse_tool_call":
                self.reasons[context.session_key].append(result)
            return result

        return call

    def verdicts(self, key="cli:direct"):
        return [REFUSED if reason else RUNS for reason in self.reasons[key]]


class Job(Tool):
    description = "Say how far the job has got."

    def __init__(self, name, results):
        self.name, self.results = name, list(results)

    async def execute(self):
        return self.results.pop(0) if len(self.results) > 1 else self.results[0]


def play(answer, limit, script, steps=None, tools=None, own=()):
    """Run the model's script with the learner's guard, and return the guard and the evidence."""
    watched = Watched(answer.RepeatGuard(limit))
    tools = [lab.ScriptedTool(name, "Nothing found.") for name in NAMES] if tools is None else tools
    scenario = lab.Scenario(model=script, tools=tools, steps=steps or [Send("Go.")], path="bus")
    evidence = lab.run(scenario, hooks=[watched], tools=own)
    if watched.errors:
        raise watched.errors[0]
    return watched, evidence


def rounds(calls):
    """One reply for each call, and then an answer."""
    numbered = (replace(call, id=f"c{number}") for number, call in enumerate(calls))
    return [*(Reply(tool_calls=[call]) for call in numbered), "I give up."]


def any_call(rng):
    return ToolCall("", rng.choice(NAMES), {"text": rng.choice(WORDS)})


def up_to(limit, times):
    return [RUNS] * limit + [REFUSED] * (times - limit)


def listed(calls):
    return "".join(f"\n  [{n}] {call.name} {call.arguments_text}" for n, call in enumerate(calls))


@points(2)
@cases("works", "fails", "alternates with another")
def test_a_repeat_is_refused(answer, rng, case):
    """The same call is let through `limit` times in a run, and refused after that."""
    limit = {"works": 2, "fails": 1}.get(case) or rng.randint(2, 3)
    names = rng.sample(NAMES, 2 if "another" in case else 1)
    calls = [ToolCall("", name, {}) for name in names] * (limit + 2)
    error = "out of order" if case == "fails" else None
    situation(f"The limit is {limit}. One call to a reply, and it {case}:{listed(calls)}")
    tools = [lab.ScriptedTool(name, f"Nothing to {name}.", error=error) for name in names]
    guard, _ = play(answer, limit, rounds(calls), tools=tools)
    expect(guard.verdicts(), up_to(limit * len(names), len(calls)), "the verdicts on the calls")


@points(1)
def test_a_refusal_is_explained_and_logged(answer, rng):
    """A refusal names the tool to the model, and is logged once as repeat_guard.refused."""
    first, second = (ToolCall("", name, {}) for name in rng.sample(NAMES, 2))
    calls = [first, first, second, second]
    situation(f"The limit is 1. One call to a reply:{listed(calls)}")
    guard, evidence = play(answer, 1, rounds(calls))
    for call, reason in zip((first, second), guard.reasons["cli:direct"][1::2], strict=True):
        require(
            type(reason) is str and call.name in reason,
            f"The reason for refusing {call.name} must be a string with that name in it. "
            f"You returned {reason!r}.",
        )
    logged = [e.fields.get("tool") for e in evidence.log if e.event == "repeat_guard.refused"]
    expect(logged, [first.name, second.name], "the `tool` of each repeat_guard.refused entry")


@points(2)
@cases("values", "order of keys", "nested values", "broken JSON")
def test_the_same_call_is_recognised(answer, rng, case):
    """Two calls are the same if their tool names and their arguments are equal."""
    a, b = rng.sample(WORDS, 2)
    one, unlike, same = {
        "values": ({"text": a}, {"text": b}, {"text": a}),
        "order of keys": ({"from": a, "to": b}, {"from": b, "to": a}, {"to": b, "from": a}),
        "nested values": (
            {"find": {"words": [a, b], "page": 1}},
            {"find": {"words": [b, a], "page": 1}},
            {"find": {"page": 1, "words": [a, b]}},
        ),
        "broken JSON": (f'{{"text": "{a}', f'{{"text": "{b}', f'{{"text": "{a}'),
    }[case]
    name, other = rng.sample(NAMES, 2)
    pairs = [(name, one), (name, unlike), (other, one), (name, same)]
    calls = [ToolCall("", *pair) for pair in pairs]
    situation(f"The limit is 1. Look at the {case}. One call to a reply:{listed(calls)}")
    guard, _ = play(answer, 1, rounds(calls))
    expect(guard.verdicts(), up_to(3, 4), "the verdicts on the calls")


@points(2)
@cases("one after another", "at the same time")
def test_calls_in_one_reply_count(answer, rng, case):
    """Calls in one reply count one by one, even if the tools run at the same time."""
    limit, call = rng.randint(2 if "same" in case else 1, 3), any_call(rng)
    calls = [replace(call, id=f"c{n}") for n in range(limit + rng.randint(1, 2))]
    situation(
        f"The limit is {limit}. One reply has all these, which run {case}, and the next reply has "
        f"one more:{listed(calls)}"
    )
    tool = lab.ScriptedTool(call.name, "Nothing.", seconds=1, concurrency_safe="same" in case)
    guard, _ = play(answer, limit, [Reply(tool_calls=calls), *rounds([call])], tools=[tool])
    expect(guard.verdicts(), up_to(limit, len(calls) + 1), "the verdicts on the calls")


@points(2)
@cases("with an answer", "by /stop", "with a failed request")
def test_every_run_starts_from_nothing(answer, rng, case):
    """A run starts with no counts, however the run before it ended."""
    limit, call = rng.randint(1, 2), any_call(rng)
    situation(
        f"The limit is {limit}. A session has two turns, and each makes the same call "
        f"{limit + 1} times. The first turn ends {case}. A third turn makes no call."
    )
    steps, script = [Send("Go.")], [*rounds([call] * (limit + 1)) * 2, "Goodbye."]
    if "/stop" in case:
        steps = [Hold(f"model:{limit + 2}"), *steps, Send("/stop")]
    elif "failed" in case:
        script[limit + 1] = Reply(error="refused", status=400)
    guard, _ = play(answer, limit, script, [*steps, Send("Again."), Send("Thanks.")])
    expect(guard.verdicts(), up_to(limit, limit + 1) * 2, "the verdicts on both turns' calls")


@points(2)
def test_overlapping_runs_are_kept_apart(answer, rng):
    """Runs in different sessions have their own counts, even while they overlap."""
    limit, call = rng.randint(2, 3), any_call(rng)
    situation(
        f"The limit is {limit}. lab:a makes a call once, and waits for the model. Meanwhile lab:b "
        f"makes it {limit + 1} times and finishes. Then lab:a makes it {limit} more times."
    )
    whole = rounds([call] * (limit + 1))
    steps = [Hold("model:2"), Send("Go.", "lab:a"), Send("Go.", "lab:b"), Release("model:2")]
    guard, _ = play(answer, limit, [*whole[:2], *whole, *whole[2:]], steps)
    for key in ("lab:b", "lab:a"):
        expect(guard.verdicts(key), up_to(limit, limit + 1), f"the verdicts on the calls of {key}")


@points(3)
@cases("rises", "goes back and forth", "rises while another call is stuck")
def test_a_new_result_is_progress(answer, rng, case):
    """A result that differs from the same call's last one sets that call's count back to 1."""
    limit = 2 if case == "rises" else rng.randint(2, 3)
    low, middle, high = (f"{n}%" for n in sorted(rng.sample(range(100), 3)))
    start = [low, high, low] if "forth" in case else [low] * (limit - 1) + [middle]
    results = start + [high] * limit
    calls = [ToolCall("", "progress", {})] * (len(results) + 3)
    verdicts = up_to(len(results), len(calls))
    if "stuck" in case:
        for number, verdict in enumerate(up_to(limit, limit + 1)):
            calls.insert(2 * number + 1, ToolCall("", "search", {}))
            verdicts.insert(2 * number + 1, verdict)
    situation(
        f"The limit is {limit}. The tool `progress` gives {', '.join(results)}, and then {high} "
        f"for ever. One call to a reply:{listed(calls)}"
    )
    guard, _ = play(answer, limit, rounds(calls), own=[Job("progress", results)])
    expect(guard.verdicts(), verdicts, "the verdicts on the calls")
