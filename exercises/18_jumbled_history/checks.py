import asyncio
from contextlib import suppress
from dataclasses import replace

from incident import Arrival, play
from subjects import subject

from nanocore import TurnProbe
from nanocore.bus.events import OutboundMessage
from nanocore.messages import from_dict
from nanocore.workbook import lab
from nanocore.workbook.course.kit import Suite, cases, expect, points, require, situation

HANDED_OUT, RIGHT = subject(sound=False), subject(sound=True)
REWRITTEN = subject(sound=True, rewritten=True)
THINGS = ["train", "parcel", "invoice", "meeting", "ferry", "boiler", "library", "tide"]


def keys(rng):
    return [f"{rng.choice(['web', 'chat'])}:{number}" for number in rng.sample(range(100), 2)]


def question(rng):
    return f"What about the {rng.choice(THINGS)}?"


def errand(rng):
    return f"See to the {rng.choice(THINGS)}."


def describe(arrivals, more=""):
    lines = "".join(f"\n  at {a.second:g} s, {a.way}, {a.key}: {a.text!r}" for a in arrivals)
    situation(f"{more}A request takes 2 s. A question needs two, and a search of 2 s.{lines}")


@points(3)
@cases("jumbled", "healthy", "healthy after a crash", "jumbled after a crash")
def test_the_evidence_is_named(answer, rng, case):
    """first_out_of_place points at the first message stored among those of another turn."""
    key, other = keys(rng)
    arrivals = [
        *(Arrival(3 * n, "reminder", key, errand(rng)) for n in range(rng.randint(0, 2))),
        Arrival(10, rng.choice(["bus", "direct"]), key, question(rng)),
        Arrival(10.5, "bus", other, errand(rng)),
        Arrival(rng.choice([11, 13, 15]) if "jumbled" in case else 20, "reminder", key, "Go."),
    ]
    crash = [lab.Hold("model:1"), lab.Send(errand(rng), key), lab.Crash()]
    describe(arrivals, f"The run is {case}. ")
    evidence = play(HANDED_OUT, arrivals, crash if "crash" in case else ())
    last = ("nanocore.message.stored", evidence.turns[-1].ctx.turn_id)
    place = [(e.event, e.scope("nanocore.turn.id")) for e in evidence.log].index(last)
    found = answer.first_out_of_place(list(evidence.log))
    expect(found, place if "jumbled" in case else None, "the index")


@points(3)
def test_your_test_shows_the_fault(answer):
    """Your tests pass on any part that keeps the promises, and fail on the one handed out."""
    suite = Suite(answer, "loop_class", RIGHT)
    suite.must_pass()
    suite.must_pass(REWRITTEN, "a correct version that is written differently")
    suite.must_catch(HANDED_OUT, "the part as it was handed out")


def run_yours(answer, arrivals, **parts):
    agents = []
    evidence = play(answer.ReminderLoop, arrivals, [lab.Do(agents.append)], **parts)
    borrowed = any(base.__module__ == "subjects" for base in type(agents[0]).__mro__)
    require(not borrowed, "ReminderLoop comes from subjects.py, but the fix is yours to write.")
    return evidence


def require_idle(turn):
    own = [event for event in turn.events if event.session_key == turn.ctx.session_key]
    statuses = [event.status for event in own if hasattr(event, "status")]
    message = (
        f"The turn for {turn.ctx.msg.content!r} ended without announcing idle for its session."
    )
    require("idle" in statuses, message)


def words(message):
    return f"{message.role}: {message.content or '(calls search)'}"


def expect_a_conversation(evidence, arrivals, key):
    """The file, and the last request, are as if each message had waited for the one before."""
    wanted = []
    for text in (arrival.text for arrival in arrivals if arrival.key == key):
        search = ["assistant: (calls search)", "tool: Found it."] * text.endswith("?")
        wanted += [f"user: {text}", *search, f"assistant: Reply to: {text}"]
    records = [record for record in evidence.disk.session(key) if "role" in record]
    expect([words(from_dict(record)) for record in records], wanted, f"the session file of {key}")
    turns = [turn for turn in evidence.turns if turn.ctx.session_key == key]
    expect(len(turns), sum(a.key == key for a in arrivals), f"the number of turns in {key}")
    shown = [words(message) for message in turns[-1].requests[-1].messages[1:]]
    expect(shown, wanted[:-1], f"the last request in {key}")


@points(3)
@cases(("bus", "reminder"), ("direct", "reminder"), ("reminder", "bus"), ("reminder", "reminder"))
def test_the_session_stays_a_conversation(answer, rng, case):
    """Whatever else a session is doing, a reminder gets its turn and its reply (promises 1-3)."""
    key = f"{keys(rng)[0]}:main"  # A chat's id may hold a colon too.
    arrivals = [
        Arrival(0, case[0], key, question(rng)),
        Arrival(rng.choice([1, 3, 5]), case[1], key, errand(rng)),
    ]
    describe(arrivals)
    evidence = run_yours(answer, arrivals)
    expect_a_conversation(evidence, arrivals, key)
    sent = [
        f"to chat {message.chat_id} of {message.channel}: {message.content}"
        for part in (*evidence.turns, evidence.outside)
        for message in part.outbound
        if isinstance(message, OutboundMessage)
    ]
    channel, _, chat = key.partition(":")
    texts = [arrival.text for arrival in arrivals if arrival.way != "direct"]
    wanted = [f"to chat {chat} of {channel}: Reply to: {text}" for text in texts]
    expect(sorted(sent), sorted(wanted), "the replies on the bus")


@points(2)
def test_sessions_do_not_delay_each_other(answer, rng):
    """With every session in order, none is delayed by another, and all end idle (promises 3-5)."""
    key, other = keys(rng)
    arrivals = [
        Arrival(0, "bus", key, question(rng)),
        Arrival(1, "reminder", key, errand(rng)),
        Arrival(2, "reminder", other, errand(rng)),
        Arrival(7, "bus", other, errand(rng)),
    ]
    describe(arrivals)
    evidence = run_yours(answer, arrivals)
    expect_a_conversation(evidence, arrivals, key)
    expect_a_conversation(evidence, arrivals, other)
    starts = [turn.ctx.started for turn in evidence.turns if turn.ctx.session_key == other]
    expect(starts, [2, 7], f"the seconds at which the turns of {other} start")
    for turn in evidence.turns:
        require_idle(turn)


class FailTheReminder(TurnProbe):
    text, slow_text = "Put the bins out.", "Wind the clock."

    def __init__(self):
        self.failure = RuntimeError("out of order")

    async def before_state(self, ctx):
        if ctx.msg.content == self.text and ctx.state.name == "BUILD":
            raise self.failure
        if ctx.msg.content == self.slow_text and ctx.state.name == "BUILD":
            await asyncio.sleep(5)


@points(1)
def test_a_failed_reminder_does_no_harm(answer, rng):
    """A reminder that fails or is cancelled raises, ends idle and breaks nothing (promise 5)."""
    key, _ = keys(rng)
    first, later = Arrival(0, "bus", key, question(rng)), Arrival(20, "bus", key, errand(rng))
    probe, raised = FailTheReminder(), []

    class Failing(Arrival):
        async def happen(self, agent):
            try:
                await super().happen(agent)
            except RuntimeError as failure:
                if failure is not probe.failure:
                    raise
                raised.append(failure)

    class Cancelled(Arrival):
        async def happen(self, agent):
            with suppress(TimeoutError):
                await asyncio.wait_for(super().happen(agent), self.second + 2)

    failing = Failing(1, "reminder", key, probe.text)
    arrivals = [first, failing, Cancelled(10, "reminder", key, probe.slow_text), later]
    describe(arrivals, "On entering BUILD, one reminder raises and the next is cancelled. ")
    evidence = run_yours(answer, arrivals, probes=[probe])
    require(raised, "The reminder's turn raised, and remind did not.")
    for turn in evidence.turns:
        require_idle(turn)
    others = [turn for turn in evidence.turns if turn.ctx.msg.content in (first.text, later.text)]
    expect_a_conversation(replace(evidence, turns=others), [first, later], key)
