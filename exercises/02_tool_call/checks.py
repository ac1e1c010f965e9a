import copy
from contextlib import closing
from itertools import count

from nanocore import AssistantMessage, ToolCall, TurnProbe, UserMessage
from nanocore.log import JsonlLogger
from nanocore.security.secrets import keep_secret
from nanocore.workbook import lab
from nanocore.workbook.course.kit import Slips, cases, expect, forbid, points, situation

RUNTIME = ("nanocore.agent", "nanocore.session", "nanocore.pairing", "nanocore.workbook.lab")
NAMES = ["search", "mail", "weather", "translate", "clock", "pay", "lint", "print", "scan", "zip"]
SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}

EVERY_CALL_IS_ANSWERED = (
    "A round is one reply, and a result for each of its calls: a call that fails gets one too, "
    "because a server refuses a request with an unanswered call."
)

NO_TOOLS = []
ONE_CALL = [[("search", "works")]]
EVERY_FATE = [
    [("search", "works"), ("mail", "raises"), ("search", "works")],
    [("teleport", "unknown"), ("pay", "invalid")],
]


def any_rounds(rng):
    names = rng.sample(NAMES, 6)
    fates = ["works", "works", "works", "raises", "unknown", "invalid"]
    kinds = list(zip(names, fates, strict=True))
    return [rng.choices(kinds, k=rng.randint(1, 3)) for _ in range(rng.randint(2, 4))]


def scenario_of(rounds, rng, history=0, before=(), message="Go on."):
    tools, script, ids = {}, [], count(rng.randint(1, 50))
    for calls in rounds:
        for name, fate in calls:
            error = "out of order" if fate == "raises" else None
            result = f"Error count: {rng.randint(0, 99)}"
            if fate != "unknown":
                tools[name] = lab.ScriptedTool(name, result, error=error, parameters=SCHEMA)
        made = [
            ToolCall(
                f"c{next(ids)}", name, {} if fate == "invalid" else {"text": rng.choice(NAMES)}
            )
            for name, fate in calls
        ]
        script.append(lab.Reply(tool_calls=made))
    return lab.Scenario(
        sessions={"cli:direct": [UserMessage(message), AssistantMessage("Done.")] * (history // 2)},
        tools=list(tools.values()),
        model=[*script, "Done."],
        steps=[*before, lab.Send(message)],
    )


def describe(rounds, more=""):
    lines = "".join(f"\n  {calls}" for calls in rounds)
    situation(f"{more}The turn has {len(rounds)} round(s) of calls.{lines}")


def predicting():
    return forbid(*RUNTIME, because="a prediction is worked out without running anything")


@points(2)
@cases(ONE_CALL, NO_TOOLS, EVERY_FATE, seeded=2, make=any_rounds)
def test_request_sizes_are_predicted(answer, rng, case):
    """predict_request_sizes gives the number of messages in each request of the turn."""
    history = 0 if case is ONE_CALL else 2 * rng.randint(1, 5)
    describe(case, f"The history is {history} messages. ")
    turn = lab.run(scenario_of(case, rng, history)).turns[0]
    with predicting():
        predicted = answer.predict_request_sizes(history, copy.deepcopy(case))
    why = (
        "The first request has the system prompt, the history and the question. The model keeps "
        f"nothing, so each later one repeats it all. {EVERY_CALL_IS_ANSWERED}"
    )
    expect(predicted, [len(request.messages) for request in turn.requests], "the sizes", why=why)


@points(1)
@cases(ONE_CALL, NO_TOOLS, EVERY_FATE, seeded=1, make=any_rounds)
def test_stored_roles_are_predicted(answer, rng, case):
    """predict_stored_roles gives the role of each message that the turn stores."""
    describe(case)
    records = lab.run(scenario_of(case, rng)).disk.session()
    with predicting():
        predicted = answer.predict_stored_roles(copy.deepcopy(case))
    why = (
        "The question and the answer are stored, with all that came between, but not the system "
        f"prompt. {EVERY_CALL_IS_ANSWERED}"
    )
    expect(predicted, [record["role"] for record in records[1:]], "the roles", why=why)


@points(2)
@cases(EVERY_FATE, seeded=2, make=any_rounds)
def test_tool_runs_are_predicted(answer, rng, case):
    """predict_tools tells the tools whose code ran from those that count as used."""
    describe(case)
    turn = lab.run(scenario_of(case, rng)).turns[0]
    ran = [run[1] for run in turn.tool_runs if run[0] == "start"]
    with predicting():
        predicted = answer.predict_tools(copy.deepcopy(case))
    why = (
        "An unknown name and invalid arguments are rejected before any of the tool's code runs. "
        "A tool that raises has run, but only a call that worked counts as used."
    )
    expect(predicted, {"ran": ran, "used": turn.ctx.tools_used}, "the tools", why=why)


@points(2)
@cases(ONE_CALL, EVERY_FATE, seeded=1, make=any_rounds)
def test_iterations_are_logged(answer, rng, case):
    """IterationLog has a row for each iteration, with its calls and those that failed."""
    describe(case, "Tools that work return text such as 'Error count: 0'. ")
    hook, slips = answer.IterationLog(), Slips()
    evidence = lab.run(scenario_of(case, rng), hooks=[hook], logger=slips)
    slips.raise_first()
    failed = {e.scope("nanocore.tool.call_id") for e in evidence.log if e.fields.get("ok") is False}
    ids = [[call.id for call in reply.tool_calls] for reply in evidence.turns[0].responses]
    rows = [
        {"iteration": number, "calls": calls, "failed": [id for id in calls if id in failed]}
        for number, calls in enumerate(ids)
    ]
    expect(hook.rows, rows, "the rows")


@points(2)
@cases("as nanocore wrote it", "with each round's results reversed", "without its last result")
def test_calls_are_paired_by_id(answer, rng, case):
    """pair_calls gives each call with its decoded arguments and the result that has its id."""
    rounds = EVERY_FATE + any_rounds(rng)
    describe(rounds, f"The file is {case}. ")
    evidence = lab.run(scenario_of(rounds, rng))
    calls = [call for reply in evidence.turns[0].responses for call in reply.tool_calls]
    results = [m.content for m in evidence.turns[0].ctx.all_messages if m.role == "tool"]
    records = evidence.disk.session()
    if "reversed" in case:
        records[3:6], records[7:9] = records[5:2:-1], records[8:6:-1]
    if "without" in case:
        records, results[-1] = records[:-2], None
    pairs = [
        {"id": call.id, "tool": call.name, "arguments": call.arguments, "result": result}
        for call, result in zip(calls, results, strict=True)
    ]
    with forbid(*RUNTIME, "nanocore.messages", because="the pairing is yours to write"):
        paired = answer.pair_calls(records)
    expect(paired, pairs, "the pairs")


class WatchedFile(TurnProbe):
    """Finds the milestones from the file on disk, where the learner has only the snapshots."""

    def __init__(self):
        self.found = dict.fromkeys(["question_stored", "reply_stored", "reply_ready"])
        self.lines_before = None

    def after_state(self, ctx):
        lines = len(ctx.session.path.read_bytes().splitlines())
        self.lines_before = self.lines_before or lines
        added = lines - self.lines_before
        for name, true in zip(self.found, (added > 0, added > 1, ctx.outbound), strict=True):
            if true and not self.found[name]:
                self.found[name] = ctx.state.name


@points(2)
@cases(
    ("Go on.", None), ("/help", None), ("Go on.", "SAVE"), ("Go on.", "RESPOND"), ("Hi.", "BUILD")
)
def test_milestones_are_read(answer, rng, case):
    """milestones gives the states in which the question and reply were stored and made ready."""
    message, fails_in = case
    ending = f"raises on entering {fails_in}" if fails_in else "finishes"
    situation(f"The session has earlier turns with the same words. {message!r} {ending}.")
    before = [lab.Fail(f"state:{fails_in}")] if fails_in else []
    scenario = scenario_of(ONE_CALL, rng, 2 * rng.randint(1, 3), before, message)
    watched = WatchedFile()
    turn = lab.run(scenario, probes=[watched]).turns[0]
    expect(answer.milestones(turn), watched.found, "the milestones")


@points(1)
def test_a_secret_is_tracked_down(answer, rng, tmp_path):
    """files_holding lists every file under the workspace that contains a text."""
    key, password = f"sk-{rng.getrandbits(64):016x}", f"pw-{rng.getrandbits(32):08x}"
    keep_secret(key)
    name = f"{rng.choice(NAMES)}/settings.txt"
    scenario = lab.Scenario(
        files={name: f"key: {key}\npassword: {password}\n", "notes.txt": "Nothing here."},
        tools=["read_file"],
        model=[lab.Reply(tool_calls=[ToolCall("c1", "read_file", {"path": name})]), "Read."],
        steps=[lab.Send("Read my settings.")],
    )
    with closing(JsonlLogger(tmp_path / "logs" / "nanocore.jsonl")) as logger:
        files = lab.run(scenario, workspace=tmp_path, logger=logger).disk.files
    for what, text in (("password", password), ("API key", key)):
        situation(f"A tool has read {name}, and the text to find is the {what}.")
        holders = sorted(path for path, content in files.items() if text.encode() in content)
        expect(answer.files_holding(tmp_path, text), holders, "the files")
