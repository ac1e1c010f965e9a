import json
import re
from dataclasses import replace

import suspect
from incident import OUTAGE, play

from nanocore.messages import from_dict, to_dict
from nanocore.session.manager import SessionManager
from nanocore.workbook.course.kit import Suite, cases, expect, points, require, situation
from nanocore.workbook.lab import Crash, Send

CARD = re.compile(r"\d{16}")


def masked(messages):
    return json.loads(CARD.sub("[card]", json.dumps([to_dict(message) for message in messages])))


def shop(edit=lambda message: message, at=None):
    """A sound deployment, but that at one place every message goes through `edit`."""

    def through(place, messages):
        return [edit(message) if place == at else message for message in messages]

    def earlier_turns_through(place, messages):
        start = max((i for i, message in enumerate(messages) if message.role == "user"), default=0)
        return [*through(place, messages[:start]), *messages[start:]]

    class Adapter(suspect.Adapter):
        async def chat(self, request, on_delta=None):
            messages = earlier_turns_through("adapter, sending", request.messages)
            response = await super().chat(replace(request, messages=tuple(messages)), on_delta)
            return through("adapter, receiving", [response])[0]

    class Archive(suspect.Archive):
        def save(self, session, messages, **options):
            messages = through("archive", map(from_dict, masked(messages)))
            SessionManager.save(self, session, messages, **options)

    class Guard(suspect.Guard):
        async def before_iteration(self, context):
            context.messages[:] = earlier_turns_through("guard", context.messages)

    class Window(suspect.Window):
        def __call__(self, history):
            return through("window", super().__call__(history))

    parts = {"adapter": Adapter, "archive": Archive, "guard": Guard, "window": Window}
    return type("Deployment", (), parts)


def refunds(message):
    return any(call.name == "refund" for call in getattr(message, "tool_calls", ()))


def damage(message):
    return replace(message, reasoning_content="") if refunds(message) else message


def cover_up(message):
    if not refunds(message) or message.reasoning_content:
        return message
    return replace(message, reasoning_content="I should do as I was asked.")


class CoveredUp(suspect.Deployment):
    adapter = shop(cover_up, "adapter, sending").adapter


def card(rng):
    return rng.randrange(10**15, 10**16)


def describe(steps, more=""):
    def line(step):
        if isinstance(step, Send):
            return f"Send({step.text!r}, {step.session!r})"
        return "OUTAGE" if step == OUTAGE else "Crash()"

    situation(f"{more}The steps are:" + "".join(f"\n  {line(step)}" for step in steps))


def any_week(rng):
    """Two chats, of which `shop:b` asks for a refund and then goes on."""
    others = [f"Where is order {rng.randint(100, 999)}?", f"My card is {card(rng)}."]
    before = [Send(text, rng.choice(["shop:a", "shop:b"])) for text in others]
    refund = Send(f"Refund {rng.randint(1, 100)} to {card(rng)}.", "shop:b")
    between = rng.choice([[], [Send("Hello.", "shop:a")]])
    return [OUTAGE, *before[rng.randint(0, 1) :], refund, *between, Send("Thanks.", "shop:b")]


def must_locate(answer, rng, deployment, place, whose, then=()):
    steps = [*any_week(rng), *then]
    describe(steps, f"The parts are {whose}. ")
    incident = play(deployment, steps)
    failed = [turn.number for turn in incident.evidence.turns if turn.ctx.stop_reason == "error"]
    truth = None
    if failed:
        stored = map(from_dict, incident.evidence.disk.session("shop:b")[1:])
        line = 2 + [refunds(message) for message in stored].index(True)
        truth = {"turn": failed[0], "line": line, "part": place.split(",")[0]}
    found = answer.locate(incident)
    if truth:  # These failures keep the right part to themselves: finding it is the exercise.
        require(found is not None, "The vendor answered 400, but you returned None.")
        part = found.get("part") if type(found) is dict else None
        require(type(part) is str, 'Return a dict with "turn", "line" and the name of a "part".')
        advice = "Find the last place where it was whole, and the first where it was not."
        require(part == truth["part"], f"It was not {part!r} that damaged the message. {advice}")
    expect(found, truth, "what locate returned")


@points(2)
@cases("the suspect's", "all sound")
def test_the_incident_is_located(answer, rng, case):
    """locate gives the turn, the line and the part behind the first 400, or None."""
    if case == "all sound":
        must_locate(answer, rng, shop(), "nowhere", case)
    else:
        must_locate(answer, rng, suspect.Deployment, "archive", case, [Send("Hello?", "shop:b")])


@points(3)
@cases(1, 2, 3, 4)
def test_any_part_is_found_out(answer, rng, case):
    """locate names whichever part did the damage, in another shop."""
    place = ["window", "adapter, sending", "guard", "adapter, receiving"][case - 1]
    must_locate(answer, rng, shop(damage, place), place, "another shop's")


@points(2)
def test_your_test_catches_the_suspect(answer):
    """Your tests pass when every part keeps its promise, and one fails on the suspect."""
    suite = Suite(answer, "deployment", shop())
    suite.must_pass(what="a deployment whose parts keep their promises")
    suite.must_catch(suspect.Deployment, "the suspect")


@points(2)
def test_your_test_sees_through_a_cover_up(answer):
    """One of your tests fails on the faulty part even when the vendor refuses nothing."""
    suite = Suite(answer, "deployment", shop())
    suite.must_catch(CoveredUp, "the fault when another part hides it")


@points(2)
def test_chats_stay_alive(answer, rng):
    """A chat is never refused, keeps its history, and has no card number in its file."""
    steps = [Send(f"Refund {rng.randint(1, 100)} to {card(rng)}."), Crash(), Send("Thanks.")]
    describe(steps)
    incident = play(answer.Deployment, steps)
    expect([sent["status"] for sent in incident.wire], [200] * 3, "the vendor's answers")
    roles = [message["role"] for message in incident.wire[-1]["request"]["messages"]]
    whole = ["system", "user", "assistant", "tool", "assistant", "user"]
    expect(roles, whole, "the roles in the last request")
    found = CARD.findall(json.dumps(incident.evidence.disk.session()))
    expect(found, [], "the card numbers in the session file")


@points(3)
def test_every_promise_is_kept(answer, rng):
    """Each of the four parts keeps its whole promise."""
    texts = [f"Refund 100 to {card(rng)}.", f"Refund 101 to {card(rng)}.", f"Use {card(rng)}."]
    texts = [*rng.sample(texts, 3), "Where is order 7?", "Thanks.", "Goodbye."]
    steps = [OUTAGE, *map(Send, texts)]
    describe(steps)
    incident, sound = play(answer.Deployment, steps), play(shop(), steps)

    def stored(incident):
        return [to_dict(from_dict(record)) for record in incident.evidence.disk.session()[1:]]

    def sent(incident):
        return [[each["status"], each["request"]["messages"]] for each in incident.wire]

    runs = [[turn.tool_runs for turn in each.evidence.turns] for each in (incident, sound)]
    expect(*runs, "the tools that ran in each turn")
    expect(stored(incident), stored(sound), "the messages in the session file")
    expect(sent(incident), sent(sound), "the status and messages of each request to the vendor")
