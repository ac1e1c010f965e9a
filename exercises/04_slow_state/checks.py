import asyncio

from nanocore import AgentHook, AssistantMessage, FakeProvider, ProviderError, ToolCall, UserMessage
from nanocore.workbook import lab
from nanocore.workbook.course.kit import cases, expect, forbid, points, situation

RUNTIME = ("nanocore.agent", "nanocore.providers", "nanocore.workbook.lab")
STATES = ["RESTORE", "COMPACT", "COMMAND", "BUILD", "RUN", "SAVE", "RESPOND"]
LONG_HISTORY = [UserMessage("Tell me more. " * 200), AssistantMessage("More.")]

ONE_TOOL = [("reply", 600), ("tool", 250), ("reply", 900)]
RETRIED = [("failure", 100), ("wait", 1000), ("reply", 700)]
EVERYTHING = [("lock", 500), ("summary", 2000), *RETRIED, *ONE_TOOL[1:], ("respond", 30)]
WHERE_TIME_GOES = {
    "reply": "The model answers in RUN, and latency runs from the turn's start to SAVE.",
    "tool": "Tools run inside RUN too.",
    "failure": "A failed request and the pause after it are part of RUN, which does the retrying.",
    "summary": "The summary is asked for in COMPACT, after the turn's clock has started.",
    "lock": "That clock starts once the turn has the lock, so only the caller feels that wait.",
    "respond": "RESPOND comes after SAVE, when the latency has already been read.",
}


def timed(rng, *kinds):
    return [(what, 10 * rng.randint(1, 300)) for what in kinds]


def any_run(rng):
    def request():
        return ["failure", "wait"] * rng.randint(0, 2) + ["reply"]

    kinds = request()
    for _ in range(rng.randint(1, 2)):
        kinds += ["tool"] * rng.randint(1, 2) + request()
    return timed(rng, *kinds)


def any_turn(rng):
    before = [what for what in ("lock", "summary") if rng.random() < 0.7]
    return timed(rng, *before) + any_run(rng) + timed(rng, *["respond"] * rng.randint(0, 1))


def script_of(delays):
    """The model's replies and the tools that cause these delays. Every second tool raises."""
    replies, tools, calls, wait = [], [], [], None
    for what, ms in reversed(delays):
        if what == "wait":
            wait = ms / 1000
        elif what == "tool":
            name, error = f"tool{len(tools)}", "out of order" if len(tools) % 2 else None
            tools.append(lab.ScriptedTool(name, "Fine.", error=error, seconds=ms / 1000))
            calls.insert(0, ToolCall(f"c{len(tools)}", name, {}))
        elif what == "failure":
            replies.append(lab.Reply(error="busy", status=503, retry_after=wait, seconds=ms / 1000))
        elif what in ("reply", "summary"):
            replies.append(lab.Reply("Done.", calls, seconds=ms / 1000))
            calls = []
    return replies[::-1], tools


class SlowHook(AgentHook):
    def __init__(self, ms):
        self.ms = ms

    async def before_run(self, context):
        await asyncio.sleep(self.ms / 1000)


def play(delays):
    """Run the turn. Return its evidence, and how long its caller waited."""
    once, waited = dict(delays), []

    async def call(agent):
        lock, loop = agent._session_locks["cli:direct"], asyncio.get_running_loop()
        await lock.acquire()  # As an earlier turn would have.
        loop.call_later(once.get("lock", 0) / 1000, lock.release)
        await agent.process_direct("Go on.")
        waited.append(loop.time() * 1000)

    replies, tools = script_of(delays)
    scenario = lab.Scenario(
        sessions={"cli:direct": LONG_HISTORY * ("summary" in once)},
        compact_after_tokens=100,
        model=replies,
        tools=tools,
        steps=[lab.Slow("state:RESPOND", once.get("respond", 0) / 1000), lab.Do(call)],
    )
    return lab.run(scenario, hooks=[SlowHook(once.get("hook", 0))]), waited[0]


def describe(delays, more=""):
    lines = "".join(f"\n  {what:8}{ms:5} ms" for what, ms in delays)
    situation(f"{more}The turn's delays are:{lines}")


def whole(times):
    """Times to the nearest millisecond. Anything else is left for `expect` to complain about."""
    if type(times) is dict:
        return {key: whole(value) for key, value in times.items()}
    if type(times) is list:
        return [whole(value) for value in times]
    return round(times) if type(times) is float else times


@points(3)
@cases(ONE_TOOL, RETRIED, EVERYTHING, seeded=2, make=any_turn)
def test_times_are_predicted(answer, case):
    """predict_times gives the durations of COMPACT and RUN, the latency and the caller's wait."""
    describe(case)
    evidence, waited = play(case)
    ctx = evidence.turns[0].ctx
    trace = {entry.state.name: entry.duration_ms for entry in ctx.trace}
    times = {"COMPACT": trace["COMPACT"], "RUN": trace["RUN"], "latency_ms": ctx.latency_ms}
    with forbid(*RUNTIME, because="a prediction is worked out without running anything"):
        predicted = answer.predict_times(list(case))
    kinds = dict(case)
    why = " ".join(reason for what, reason in WHERE_TIME_GOES.items() if what in kinds)
    expect(whole(predicted), whole(times | {"caller": waited}), "the times", why=why)


def any_trouble(rng):
    slow = rng.sample(STATES, 3)
    return slow[:1], rng.choice(STATES[max(map(STATES.index, slow)) :]), "Go on."


@points(2)
@cases(
    (["RUN"], None, "Go on."),
    (["COMMAND"], None, "/help"),
    (["BUILD", "SAVE"], "RESPOND", "Go on."),
    seeded=2,
    make=any_trouble,
)
def test_the_trace_is_read(answer, rng, case):
    """read_trace names the slowest state, the earliest of equals, and the state that raised."""
    slowest, failed, message = case
    seconds = {state: 9 if state in slowest else rng.randint(0, 8) for state in STATES}
    steps = [lab.Slow(f"state:{state}", seconds[state]) for state in STATES]
    steps += [lab.Fail(f"state:{failed}")] if failed else []
    trace = lab.run(lab.Scenario(model=["Done."], steps=[*steps, lab.Send(message)])).turns[0].trace
    rows = (f"\n  {e.state.name:8}{e.duration_ms:6.0f} ms  {e.error or e.event}" for e in trace)
    situation(f"The message is {message!r}, and the trace is:{''.join(rows)}")
    expect(answer.read_trace(trace), {"slowest": slowest[0], "failed": failed}, "the states")


class Watched:
    """The runtime turns any exception into a failed request. This keeps it, to show its source."""

    def __init__(self, provider):
        self.provider, self.slip = provider, None

    async def chat(self, request, on_delta=None):
        try:
            return await self.provider.chat(request, on_delta)
        except ProviderError:
            raise
        except Exception as slip:
            self.slip = slip
            raise


@points(3)
@cases("answered", "retried", "overlapping")
def test_every_attempt_is_timed(answer, rng, case):
    """TimedProvider notes the milliseconds of each attempt, and changes nothing in the turn."""
    first, second = (10 * n for n in rng.sample(range(30, 300), 2))
    replies = [lab.Reply(deltas=["Do", "ne."], seconds=ms / 1000) for ms in (first, second)]
    keys, durations = ["lab:a"], [first]
    story = f"One request is answered in {first} ms."
    if case == "retried":
        replies[0], durations = lab.Reply(error="busy", seconds=first / 1000), [first, second]
        story = f"A request fails after {first} ms, and the next is answered in {second} ms."
    if case == "overlapping":
        keys, durations = ["lab:a", "lab:b"], [first, second][:: 1 if first < second + 105 else -1]
        story = f"A request takes {first} ms. 105 ms into it another begins, and takes {second} ms."
    situation(f"{story} Replies are streamed.")
    shown, returned = [], []

    async def show(progress):
        shown.append(getattr(progress, "content", ""))

    async def call(agent, number, key):
        await asyncio.sleep(0.105 * number)
        reply = await agent.process_direct("Go on.", key, stream=True, on_progress=show)
        returned.append(reply.content)

    step = lab.Do(lambda agent: asyncio.gather(*(call(agent, *each) for each in enumerate(keys))))
    provider = answer.TimedProvider(
        FakeProvider(replies), lambda: asyncio.get_running_loop().time()
    )
    watched = Watched(provider)
    lab.run(lab.Scenario(steps=[step]), provider=watched)
    if watched.slip:
        raise watched.slip
    expect(returned, ["Done."] * len(keys), "the replies")
    expect("".join(shown), "Done." * len(keys), "the text that was streamed through on_delta")
    expect(whole(provider.durations), durations, "the durations")
    unused = answer.TimedProvider(FakeProvider([]), lambda: 0.0)
    expect(unused.durations, [], "the durations of a second TimedProvider, never used")


def expect_split(answer, before, inside):
    kinds = {"reply": "model", "failure": "model", "wait": "waits", "tool": "tools"}
    parts = dict.fromkeys(["model", "waits", "tools", "other"], 0)
    for what, ms in inside:
        parts[kinds.get(what, "other")] += ms
    evidence, _ = play(before + inside)
    expect(whole(answer.split_run(evidence.log)), parts, "the parts of RUN")


@points(2)
@cases(ONE_TOOL, RETRIED, seeded=2, make=lambda rng: timed(rng, "hook") + any_run(rng))
def test_run_is_split(answer, case):
    """split_run divides RUN's time between the model, waits, tools and other things."""
    describe(case)
    expect_split(answer, [], case)


@points(2)
@cases(["summary"], ["failure", "wait", "summary"])
def test_only_time_inside_run_counts(answer, rng, case):
    """split_run leaves out the request for a summary, and its retries."""
    before, inside = timed(rng, *case), any_run(rng)
    describe(before + inside, "The history is long, so it is summarised first. ")
    expect_split(answer, before, inside)
