import asyncio
import inspect

from nanocore import AssistantMessage, UserMessage
from nanocore.session.manager import SessionManager
from nanocore.workbook import lab
from nanocore.workbook.course.kit import cases, expect, forbid, points, require, situation
from nanocore.workbook.lab.calls import Call

RUNTIME = ("nanocore.agent", "nanocore.session", "nanocore.workbook.lab")
COMMANDS = ["/help", "/status", "/model", "/stop", "/new"]
STATES = ["RESTORE", "COMPACT", "COMMAND", "BUILD", "RUN", "SAVE", "RESPOND"]
WORDS = ["amber", "birch", "café", "delta", "ember", "fjord", "grain", "heron", "ivory", "jade"]


def sentence(rng):
    return " ".join(rng.sample(WORDS, 3)).capitalize() + "."


def any_turn(rng):
    message = rng.choice(
        [sentence(rng), sentence(rng), rng.choice(COMMANDS), "/" + rng.choice(WORDS)]
    )
    return message, rng.choice(STATES)


def run_turn(message, fails_in):
    situation(f"The message is {message!r}, and fails_in is {fails_in!r}.")
    failure = [lab.Fail(f"state:{fails_in}")] if fails_in else []
    return lab.run(lab.Scenario(model=["Hi."], steps=[*failure, lab.Send(message)])).turns[0]


def stored(exchanges):
    return [m for text, reply in exchanges for m in (UserMessage(text), AssistantMessage(reply))]


def why_states(message, fails_in):
    if message in COMMANDS:
        route, why = STATES[:3], "COMMAND answers a command itself, and goes straight to DONE."
    else:
        route, why = STATES, "This is not a command, so COMMAND passes it on, towards the model."
    if fails_in in route:
        return f"{why} {fails_in} raises, and still gets its entry, which is the last."
    unreached = f" The turn never comes to {fails_in}." if fails_in else ""
    return f"{why}{unreached} DONE has no handler, and so no entry."


def why_events(message, fails_in):
    why = 'The handler of RESTORE announces "started", and that of RUN "running".'
    if message in COMMANDS:
        why += " A command never comes to RUN."
    if fails_in:
        why += " A state that raises on entry does not get as far as its handler."
    return f'{why} "idle" is announced in a `finally`, so it comes whatever happens.'


def predicting():
    return forbid(*RUNTIME, because="a prediction is worked out without running anything")


@points(2)
@cases(("Hello.", None), ("/help", "RUN"), ("/dance", "SAVE"), seeded=2, make=any_turn)
def test_states_are_predicted(answer, case):
    """predict_states gives the states in the turn's trace, in order."""
    turn = run_turn(*case)
    with predicting():
        predicted = answer.predict_states(*case)
    expect(predicted, turn.states, "the states", why=why_states(*case))


@points(2)
@cases(
    ("Hello.", "RUN"),
    ("/status", "SAVE"),
    ("Hi.", "RESTORE"),
    ("/x", "SAVE"),
    seeded=1,
    make=lambda rng: (sentence(rng), None),
)
def test_events_are_predicted(answer, case):
    """predict_events gives the turn's runtime events, in order."""
    events = [getattr(event, "status", "started") for event in run_turn(*case).events]
    with predicting():
        predicted = answer.predict_events(*case)
    expect(predicted, events, "the events", why=why_events(*case))


@points(2)
@cases(["text", "command", "/dance"], ["text", "/new", "text"])
def test_the_request_is_predicted(answer, rng, case):
    """predict_request gives the messages that reach the model, earlier turns included."""
    make = {"text": lambda: sentence(rng), "command": lambda: rng.choice(COMMANDS[:4])}
    texts = [make[kind]() if kind in make else kind for kind in case] + [sentence(rng)]
    scenario = lab.Scenario(model=lambda _: sentence(rng), steps=[lab.Send(t) for t in texts])
    *finished, last = lab.run(scenario).turns
    earlier = [(turn.ctx.msg.content, turn.replies[0]) for turn in finished]
    situation(f"The earlier messages were {texts[:-1]}, and the new one is {texts[-1]!r}.")
    with predicting():
        predicted = answer.predict_request(earlier, texts[-1])
    sent = [[message.role, message.content] for message in last.requests[0].messages[1:]]
    why = (
        "/new archives all that came before it, so the history starts afresh."
        if "/new" in case
        else "Earlier turns are replayed, but a command and its answer are never sent to the "
        "model. A word with a slash that is not a command is ordinary text."
    )
    expect(predicted, sent, "the request", why=why)


@points(1)
def test_the_lock_is_placed(answer):
    """LOCK_TAKEN_IN names the method that takes the session's lock in a direct turn."""
    takers = []

    class WatchedLock(asyncio.Lock):
        def __aenter__(self):
            takers.append(inspect.currentframe().f_back.f_code.co_name)
            return super().__aenter__()

    def watch(agent):
        agent._session_locks["cli:direct"] = WatchedLock()

    lab.run(lab.Scenario(steps=[lab.Send("/help")]), setup=watch)
    name = answer.LOCK_TAKEN_IN
    require(type(name) is str and name, "LOCK_TAKEN_IN should be a method's name, as a string.")
    require(
        name.removeprefix("AgentLoop.") in takers,
        f"The lock is not taken in {name!r}. Look for `_session_locks` in the lesson's listings.",
    )


@points(2)
@cases("text", "/help")
def test_ctx_is_tabulated(answer, rng, case):
    """ContextTable has one row for each state, showing ctx as that state left it."""
    earlier = [(sentence(rng), sentence(rng)) for _ in range(rng.randint(1, 4))]
    message = sentence(rng) if case == "text" else case
    situation(f"The session has {len(earlier)} earlier turn(s), and the message is {message!r}.")
    scenario = lab.Scenario(
        sessions={"cli:direct": stored(earlier)}, model=[sentence(rng)], steps=[lab.Send(message)]
    )
    table = answer.ContextTable()
    turn = lab.run(scenario, probes=[table]).turns[0]
    if turn.raised:
        raise turn.raised
    rows = [
        {"state": state}
        | {name: len(ctx[name]) for name in ("history", "initial_messages", "all_messages")}
        | {"final_content": ctx["final_content"], "has_outbound": ctx["outbound"] is not None}
        for state, ctx in turn.snapshots.items()
    ]
    expect(table.rows, rows, "the rows")


def made_up_chain(rng):
    """Calls in which one name comes twice, and the path to its first."""
    outer, before, inner, name, after = rng.sample(WORDS, 5)
    rows = [(0, outer), (1, before), (2, after), (1, inner), (2, name), (1, after), (2, name)]
    return [Call(*row) for row in rows], [outer, inner, name]


@points(2)
@cases("Hello.", "/help")
def test_the_call_chain_is_followed(answer, rng, case):
    """path_to gives the functions that lead to the first call of a name."""
    calls, path = made_up_chain(rng)
    drawn = "".join(f"\n  {'| ' * call.depth}{call.name}" for call in calls)
    situation(f"The name is {path[-1]!r}, and the calls are:{drawn}")
    expect(answer.path_to(calls, path[-1]), path, "the path")
    stacks = {}

    def note(name):
        frame, callers = inspect.currentframe(), []
        while frame := frame.f_back:
            callers.insert(0, frame.f_code.co_qualname)
        stacks.setdefault(name, [*callers, name])

    class WatchedSessions(SessionManager):
        def save(self, *arguments, **options):
            note("SessionManager.save")
            super().save(*arguments, **options)

    def model(request):
        note("FakeProvider.chat")
        return "Hi."

    scenario = lab.Scenario(model=model, steps=[lab.Send(case)])
    calls = lab.run(scenario, sessions=WatchedSessions).turns[0].calls
    recorded = {call.name for call in calls}
    for name in ("FakeProvider.chat", "SessionManager.save"):
        situation(f"The message is {case!r}, and the name is {name!r}.")
        path = list(dict.fromkeys(caller for caller in stacks.get(name, []) if caller in recorded))
        expect(answer.path_to(list(calls), name), path, "the path")


@points(2)
def test_the_last_turn_is_found_on_disk(answer, rng, tmp_path):
    """last_turn finds a session's file by its metadata and gives its last turn."""
    word, sessions = rng.choice(WORDS), SessionManager(tmp_path)
    twin, other_twin, renewed, emptied = f"{word}:a:b", f"{word}:a_b", f"{word}:A:B", f"{word}:old"
    wanted = {f"{word}:a": [], emptied: []}
    for key in (renewed, emptied):
        sessions.save(sessions.get_or_create(key), stored([(sentence(rng), sentence(rng))]))
        sessions.archive(sessions.get_or_create(key))
    for key in (twin, other_twin, renewed):
        messages = stored((sentence(rng), sentence(rng)) for _ in range(rng.randint(2, 3)))
        messages = messages[:-1] if key == renewed else messages
        sessions.save(sessions.get_or_create(key), messages)
        wanted[key] = [[m.role, m.content] for m in messages[-1 if key == renewed else -2 :]]
    sessions.save_metadata(sessions.get_or_create(other_twin), {"title": word})
    stories = {
        twin: "It has several finished turns, and other keys look much like it.",
        other_twin: "Its file ends with a second metadata line.",
        renewed: "It has an archived file too, and its last message has no reply yet.",
        emptied: "It was archived by /new, and has had no message since.",
        f"{word}:a": "No session has this key, though some begin with it.",
    }
    for key, story in stories.items():
        situation(f"The key is {key!r}. {story}")
        with forbid(*RUNTIME, because="the reading of the file is yours to write"):
            found = answer.last_turn(tmp_path, key)
        expect(found, wanted[key], "the last turn")
