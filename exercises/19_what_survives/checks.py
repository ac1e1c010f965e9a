from functools import cache

from nanocore import ToolCall
from nanocore.workbook import lab
from nanocore.workbook.course.kit import cases, expect, forbid, points, situation

RUNTIME = (
    *("nanocore.agent", "nanocore.session", "nanocore.pairing", "nanocore.jsonl"),
    *("nanocore.messages", "nanocore.workbook.lab"),
)
NAMES = ["search", "mail", "weather", "translate", "clock", "pay", "lint", "print", "scan", "zip"]
KEY = "lab:a"
STAND_INS = "A call without a result gets a placeholder, or no later request would be valid."

ONE_TOOL = (("in turn", ("search",)),)
TWO_ROUNDS = (("together", ("search", "clock")), ("in turn", ("pay", "mail", "print")))
FIXED = [
    ((), "model:1"),
    (ONE_TOOL, "state:BUILD"),
    (ONE_TOOL, "model:2"),
    (ONE_TOOL, "state:SAVE"),
    ((), "state:RESPOND"),
    (TWO_ROUNDS, "tool:mail"),
    (TWO_ROUNDS, "tool:search"),
]


def any_case(rng):
    names = iter(rng.sample(NAMES, 9))
    rounds = tuple(
        (rng.choice(["together", "in turn"]), tuple(next(names) for _ in range(rng.randint(1, 3))))
        for _ in range(rng.randint(2, 3))
    )
    later_tools = [f"tool:{name}" for _, tools in rounds[1:] for name in tools]
    return rounds, rng.choice([*later_tools, f"model:{rng.randint(2, len(rounds) + 1)}"])


def stuck(rounds, point, then):
    tools = [
        lab.ScriptedTool(name, f"Résultat: {name}", concurrency_safe=how == "together")
        for how, names in rounds
        for name in names
    ]
    script = [
        lab.Reply(tool_calls=[ToolCall(f"c{r}{n}", name, {}) for n, name in enumerate(names)])
        for r, (_, names) in enumerate(rounds)
    ]
    steps = [lab.Hold(point), lab.Send("Go on.", KEY), *then]
    return lab.run(lab.Scenario(path="bus", tools=tools, model=[*script, "Voilà."], steps=steps))


def label(record):
    match record:
        case {"role": "user"}:
            return "question"
        case {"role": "tool", "name": name, "content": content}:
            return f"{'result' if content.startswith('Résultat') else 'stand-in'}:{name}"
        case {"tool_calls": _}:
            return "calls"
    return "answer" if record["content"] == "Voilà." else "note"


def labels(records):
    return [label(record) for record in records if "role" in record and "_command" not in record]


@cache
def crash(rounds, point):
    """The labels at the crash and after RESTORE. Two checks share the run."""
    evidence = stuck(rounds, point, [lab.Crash(), lab.Send("/help", KEY)])
    disk = evidence.crashes[0]
    files = {"session": labels(disk.session(KEY)), "checkpoint": labels(disk.checkpoint(KEY))}
    return files, labels(evidence.disk.session(KEY))


def why_at(point, then):
    if point in ("state:RESTORE", "state:COMPACT", "state:COMMAND", "state:BUILD"):
        return "Nothing is written until BUILD's handler has run, so there is nothing to keep."
    if point == "state:RESPOND":
        return "SAVE has stored the whole turn and deleted the checkpoint. Nothing is left open."
    if point.startswith("tool:"):
        return f"A stuck tool holds up those that run after it, but not those beside it. {then}"
    return then


def on_your_own():
    return forbid(*RUNTIME, because="this is worked out without the lab or the runtime")


def predict(function, rounds, point):
    rounds = [(how, list(names)) for how, names in rounds]
    lines = "".join(f"\n  {round}" for round in rounds)
    situation(f"The point is {point!r}. The turn has {len(rounds)} round(s) of calls.{lines}")
    with on_your_own():
        return function(rounds, point)


@points(3)
@cases(*FIXED, seeded=2, make=any_case)
def test_a_crash_is_predicted(answer, case):
    """predict_crash gives the messages that a crash leaves in the session file and checkpoint."""
    why = why_at(
        case[1],
        "The session file gets the question in BUILD, and the rest only in SAVE. Until then, the "
        "checkpoint gets each message the moment that it exists.",
    )
    expect(predict(answer.predict_crash, *case), crash(*case)[0], "the two files", why=why)


@points(3)
@cases(*FIXED, seeded=2, make=any_case)
def test_the_recovery_is_predicted(answer, case):
    """predict_restored gives the messages in the session file after the next RESTORE."""
    why = why_at(
        case[1],
        f"RESTORE stores what the checkpoint holds. {STAND_INS} Only a question with nothing "
        "after it gets the note.",
    )
    expect(predict(answer.predict_restored, *case), crash(*case)[1], "the session file", why=why)


@points(2)
@cases(((), "state:RUN"), ((), "state:COMMAND"), FIXED[3], seeded=2, make=any_case)
def test_a_stop_is_predicted(answer, case):
    """predict_stop gives the messages in the session file straight after /stop."""
    predicted = predict(answer.predict_stop, *case)
    evidence = stuck(*case, [lab.Send("/stop", KEY)])
    why = why_at(
        case[1],
        f"/stop stores the finished work at once. {STAND_INS} A question with nothing after it is "
        "left so, until the next RESTORE.",
    )
    expect(predicted, labels(evidence.disk.session(KEY)), "the session file", why=why)


@points(2)
def test_a_checkpoint_is_read(answer, rng):
    """post_mortem tells from a checkpoint, whole or torn, how far the turn had got."""
    slow, quick, other = rng.sample(NAMES, 3)
    tools = [
        lab.ScriptedTool(name, "Voilà.", concurrency_safe=True, seconds=seconds)
        for name, seconds in ((slow, 2), (quick, 1), (other, 3))
    ]
    rounds = [[slow, quick], rng.sample([slow, quick, other], rng.randint(2, 3))]
    calls = [[ToolCall(f"c{r}{n}", name, {}) for n, name in enumerate(rounds[r])] for r in (0, 1)]
    scenario = lab.Scenario(
        tools=tools,
        model=[*(lab.Reply("Voilà.", made) for made in calls), "Voilà."],
        steps=[lab.Hold("state:SAVE"), lab.Send("Go on."), lab.Crash()],
    )
    evidence = lab.run(scenario)
    disk = evidence.crashes[0]
    (data,) = (data for path, data in disk.files.items() if path.startswith("checkpoints/"))
    lines = data.splitlines(keepends=True)

    # The log of the same run says what the checkpoint knew after each of its lines.
    asked, finished, truths, replies = [], set(), [], iter([*calls, []])
    for entry in evidence.log:
        if entry.event == "nanocore.checkpoint.written":
            asked += next(replies) if entry.fields["role"] == "assistant" else []
            finished.add(entry.scope("nanocore.tool.call_id"))
            done = [call.name for call in asked if call.id in finished]
            doubt = [call.name for call in asked if call.id not in finished]
            truths.append(
                {"waiting_for": "tools" if doubt else "model", "done": done, "in_doubt": doubt}
            )
    truths[-1]["waiting_for"] = "save"

    for torn in (False, True):
        for count, truth in enumerate(truths[: len(truths) - torn], start=2):
            given = b"".join(lines[:count])
            if torn:
                given += lines[count][: lines[count].index("à".encode()) + count % 2]
            situation("The file is:" + "".join(f"\n  {line}" for line in given.splitlines()))
            with on_your_own():
                found = answer.post_mortem(given)
            expect(found, truth, "the findings")


@points(2)
@cases("RESTORE", seeded=1, make=lambda rng: rng.choice(["BUILD", "RUN", "SAVE", "RESPOND"]))
def test_killed_turns_are_found(answer, rng, case):
    """died_in gives the state that each killed turn was in, and lists no other turn."""
    happenings = {
        "a turn finishes": [lab.Send("Hello.", "lab:a")],
        "a turn fails": [lab.Fail("state:BUILD"), lab.Send("Hello.", "lab:b")],
        "a turn is stopped": [
            *(lab.Hold("state:RUN"), lab.Send("Hello.", "lab:c")),
            *(lab.Send("/stop", "lab:c"), lab.Release("state:RUN")),
        ],
        f"two turns are killed in {case}": [
            *(lab.Hold(f"state:{case}"), lab.Send("Hello.", "lab:d", wait=False)),
            *(lab.Send("Hello.", "lab:e"), lab.Crash()),
        ],
        "a turn is killed in COMPACT": [lab.Hold("state:COMPACT"), lab.Send("Hi."), lab.Crash()],
    }
    order = rng.sample(list(happenings), len(happenings))
    situation(f"In this order: {'; '.join(order)}.")
    steps = [step for name in order for step in happenings[name]]
    evidence = lab.run(lab.Scenario(path="bus", model=lambda request: "Hi.", steps=steps))
    killed = {t.ctx.turn_id: t.ctx.state.name for t in evidence.turns if t.outcome == "crashed"}
    with on_your_own():
        found = answer.died_in(list(evidence.log))
    expect(found, killed, "the killed turns")
