from nanocore import ToolCall
from nanocore.bus.events import InboundMessage
from nanocore.bus.runtime_events import TurnRunStatusChanged
from nanocore.workbook import lab
from nanocore.workbook.course.kit import Slips, cases, expect, forbid, points, require, situation

RUNTIME = ("nanocore.agent", "nanocore.session", "nanocore.workbook.lab")
STATES = ["COMPACT", "COMMAND", "BUILD", "RUN", "SAVE", "RESPOND"]
WORDS = ["heron", "maple", "quartz", "lantern", "harbour", "thistle", "comet", "walnut"]

# A word is put in at each {}. Which word makes no difference, so a message is run only once.
MESSAGES = [
    ("direct", "Spell {}.", None),
    ("bus", "Spell {}.", None),
    ("bus", "/help", "BUILD"),
    ("direct", "/status", None),
    ("bus", "/status", None),
    ("bus", "/stop", "COMMAND"),
    ("direct", "/help", "COMMAND"),
    ("direct", "Spell {}.", "BUILD"),
    ("direct", "Spell {}.", "RUN"),
    ("bus", "/{}", "SAVE"),
    ("bus", "Spell {}.", "RESPOND"),
]
OBSERVED = {}
REASONS = {
    ("events", "direct"): "RESTORE announces the start, RUN `running`, and every turn ends `idle`. "
    "A direct caller is waiting for the reply, and needs no TurnCompleted.",
    ("events", "bus"): "RESTORE announces the start and RUN `running`. A channel has to know that "
    "no more is coming, so even a failed turn gets TurnCompleted, and then `idle`.",
    ("ending", "direct"): "A direct caller gets the reply, or whatever the turn raised.",
    ("ending", "bus"): "The bus has no caller to raise to, so a turn that fails apologises.",
    ("stored roles", True): "That handler stores the command and its answer together.",
    ("stored roles", False): "BUILD stores the question, so that a failure cannot lose it, and "
    "SAVE stores the answer.",
}


def any_message(rng):
    text = rng.choice(["Spell {}.", "/{}", rng.choice(["/help", "/status", "/stop"])])
    return rng.choice(["direct", "bus"]), text, rng.choice(STATES)


def written(events):
    return [e.status if type(e) is TurnRunStatusChanged else type(e).__name__ for e in events]


def observe(way, text, fails_in):
    """What the runtime really does with a message."""
    steps = [lab.Fail(f"state:{fails_in}")] if fails_in else []
    evidence = lab.run(lab.Scenario(model=["Done."], path=way, steps=[*steps, lab.Send(text)]))
    (seen,) = evidence.turns or [evidence.outside]
    reply = seen.outbound[-1] if way == "bus" else seen.returned
    return {
        "events": written(seen.events),
        "ending": "exception" if reply is None else "apology" if reply.failed else "answer",
        "stored roles": [record["role"] for record in evidence.disk.session()[1:]],
    }


def why(way, text, fails_in, what):
    if way == "bus" and text in ("/status", "/stop"):
        return (
            f"{text} has to work while a turn is running, so on the bus it is answered outside any "
            "turn. It goes through no state, announces nothing and is not stored."
        )
    is_command = text in ("/help", "/status", "/stop")
    reasons = ["COMMAND answers a command, and no later state is entered."] * is_command
    if fails_in in (STATES[:2] if is_command else STATES):
        reasons.append(f"The turn raises on entering {fails_in}, so that handler never runs.")
    reasons.append(REASONS[what, is_command if what == "stored roles" else way])
    return " ".join(reasons)


def expect_prediction(predict, case, rng, what):
    way, text, fails_in = case
    text = text.format(rng.choice(WORDS))
    situation(f"way is {way!r}, text is {text!r} and fails_in is {fails_in!r}.")
    with forbid(*RUNTIME, because="a prediction is worked out without running anything"):
        predicted = predict(way, text, fails_in)
    if case not in OBSERVED:
        OBSERVED[case] = observe(way, text, fails_in)
    expect(predicted, OBSERVED[case][what], f"the {what}", why=why(way, text, fails_in, what))


@points(3)
@cases(*MESSAGES, seeded=1, make=any_message)
def test_events_are_predicted(answer, rng, case):
    """predict_events gives the runtime events that follow a message, in order."""
    expect_prediction(answer.predict_events, case, rng, "events")


@points(2)
@cases(*MESSAGES, seeded=1, make=any_message)
def test_endings_are_predicted(answer, rng, case):
    """predict_ending says whether the sender gets an answer, an apology or an exception."""
    expect_prediction(answer.predict_ending, case, rng, "ending")


@points(2)
@cases(*MESSAGES, seeded=1, make=any_message)
def test_stored_roles_are_predicted(answer, rng, case):
    """predict_stored gives the role of each message that is added to the session file."""
    expect_prediction(answer.predict_stored, case, rng, "stored roles")


@points(2)
def test_one_session_is_watched(answer, rng):
    """watch returns a list that grows with the runtime events of one session, and of no other."""
    mine, other = (f"lab:{word}" for word in rng.sample(WORDS, 2))
    story = (
        f"{mine} is watched. It and {other} each get a message by each way. "
        f"The model is switched, and a goal of {mine} is announced as completed."
    )
    situation(story)
    lists, everything, slips = [], [], Slips()

    def setup(agent):
        agent.runtime_events.subscribe(everything.append)
        lists.append(answer.watch(agent, mine))

    steps = [
        lab.Send("Hello.", key, path=way) for key in (mine, other) for way in ("direct", "bus")
    ]
    steps += [lab.SwitchModel("model-b")]
    steps += [lab.Do(lambda agent: agent.publisher.goal_changed(mine, "completed", "Tidy up."))]
    rng.shuffle(steps)
    lab.run(lab.Scenario(model=["Done."] * 4, steps=steps), setup=setup, logger=slips)
    slips.raise_first()
    events = [event for event in everything if vars(event).get("session_key") == mine]
    expect(lists[0], written(events), "the list")


@points(3)
@cases("is answered", "calls a tool first", "fails in SAVE", "is slower than two other chats")
def test_the_reply_is_picked_out(answer, rng, case):
    """ask sends one message from its chat, and returns the reply to that chat and nothing else."""
    channel, chat_id, elsewhere, word = rng.sample(WORDS, 4)
    text, got = f"Spell {word}.", []
    others = [(channel, elsewhere), (elsewhere, chat_id)] if "other" in case else []
    also = "".join(f" Channel {c!r} has a chat {i!r} too." for c, i in others)
    situation(f"Chat {chat_id!r} of channel {channel!r} asks {text!r}. Its turn {case}.{also}")

    def model(request):
        if request.messages[1].content != text:
            return "This is for somebody else."
        if "tool" in case and len(request.messages) == 2:
            return lab.Reply("One moment.", [ToolCall("c1", "lookup", {})])
        return lab.Reply("-".join(word), seconds=2)

    async def converse(agent):
        for their_channel, their_id in others:
            await agent.bus.publish_inbound(InboundMessage(their_channel, "user", their_id, "Hi."))
        got.append(await answer.ask(agent.bus, channel, chat_id, text))

    steps = [lab.Fail("state:SAVE")] * ("fails" in case) + [lab.Do(converse)]
    evidence = lab.run(lab.Scenario(model=model, tools=[lab.ScriptedTool("lookup")], steps=steps))
    turns = evidence.turns[len(others) :]
    sent = [[turn.ctx.session_key, turn.ctx.msg.content] for turn in turns]
    expect(sent, [[f"{channel}:{chat_id}", text]], "the session and text of each turn you started")
    require(got, "The reply was published, and ask is still waiting.")
    expect(got[0], turns[0].replies[-1], "what ask returned")
