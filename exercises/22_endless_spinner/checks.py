import copy
from types import SimpleNamespace

import suspect
from incident import THAT_DAY, Office
from page import Page

from nanocore.channels.chat import Limits
from nanocore.channels.hub import Hub
from nanocore.workbook.course.kit import Suite, cases, expect, points, require, situation

TOOLS = ["search", "mail", "translate", "print", "scan"]
RUNNING, IDLE = ({"type": "status", "status": status} for status in ("running", "idle"))
FINISHED = {"type": "tool_finished", "id": "c1", "ok": True}


class Sound(suspect.OfficeHub):
    """Leaves the protocol to nanocore's own hub, and adds the office's field to its frame."""

    def send_status(self, client, chat):
        extra = {"tool": self._tools.get(chat.id)}
        view = SimpleNamespace(**vars(chat), frame=lambda body: chat.frame(body | extra))
        Hub.send_status(self, client, view)


def any_day(rng):
    day = [*rng.choices(THAT_DAY[:2], k=rng.randint(0, 2)), THAT_DAY[2]]
    return suspect.OfficeHub, day + rng.sample(THAT_DAY, 1)


@points(3)
@cases(
    (suspect.OfficeHub, THAT_DAY),
    (suspect.OfficeHub, THAT_DAY[1:2]),
    (Sound, THAT_DAY[2:]),
    (suspect.OfficeHub, THAT_DAY[2:] * 2),
    seeded=1,
    make=any_day,
)
def test_the_misleading_frame_is_named(answer, rng, case):
    """first_misleading gives the first attached that leaves a spinner on for no turn, or None."""
    hub_class, day = case
    office = Office(hub_class, rng.choice(TOOLS))
    office.run(day)
    rows = office.rows
    wrong = [i for i, status in office.returns if status == "running" and not rows[i]["busy"]]
    whose = "a sound one" if hub_class is Sound else "the suspect"
    situation(
        f"The hub is {whose}, and the page comes back after: {', '.join(day)}. "
        f"The attached frames are rows {[index for index, _ in office.returns]}."
    )
    expect(answer.first_misleading(copy.deepcopy(rows)), wrong[0] if wrong else None, "the index")


@points(3)
def test_your_test_catches_the_suspect(answer):
    """Your tests pass on a hub that keeps its promises, and one fails on the suspect."""
    suite = Suite(answer, "hub_class", Sound)
    suite.must_pass(what="a hub that keeps its promises")
    suite.must_catch(suspect.OfficeHub, "the suspect")


@points(3)
def test_a_page_that_returns_is_told_the_truth(answer, rng):
    """On the real runtime, a page that has come back has a true status, and no reasoning."""
    day = rng.sample(THAT_DAY, 3)
    situation(f"The page connects, and then comes back after: {', '.join(day)}.")
    office = Office(answer.OfficeHub, rng.choice(TOOLS))
    evidence = office.run(day)
    for entry in evidence.log:
        require(entry.event != "nanocore.subscriber.failed", entry.fields.get("message", ""))
    truth = ["running" if office.rows[index]["busy"] else "idle" for index, _ in office.returns]
    expect([status for _, status in office.returns], truth, "the page's status after each attach")
    types = [row["frame"]["type"] for row in office.rows]
    require("reasoning" not in types, "The page was sent the model's reasoning.")


@points(3)
@cases(
    ("a new hub, where nothing has happened", [], "idle", False),
    ("a new hub, where a turn is waiting for the model", [RUNNING], "running", False),
    ("the same hub, where the tool still runs", [], "running", True),
    ("the same hub, where the tool has finished but not the turn", [FINISHED], "running", False),
    ("the same hub, where it still runs and another chat has had a turn", [], "running", True),
    ("the same hub, where the turn was stopped", [IDLE], "idle", False),
    ("the same hub, which has since forgotten the chat", [IDLE], "idle", False),
)
def test_every_promise_is_kept(answer, rng, case):
    """OfficeHub keeps all four promises, whatever happened while the page was away."""
    where, meanwhile, status, tool_runs = case
    tool, chat = rng.sample(TOOLS, 2)
    situation(f"A page leaves while the tool {tool!r} runs. It comes back to {where}.")
    hub = answer.OfficeHub(Limits(chats=1 if "forgotten" in where else 2))
    page, other = Page(chat), Page(chat)
    hub.publish(chat, RUNNING)
    hub.publish(chat, {"type": "reasoning", "content": "Private."})
    hub.publish(chat, {"type": "tool_started", "id": "c1", "name": tool, "arguments": "{}"})
    types = [frame["type"] for frame in page.connect(hub)]
    require("reasoning" not in types, "The page was sent the model's reasoning.")
    page.disconnect()
    if "new hub" in where:
        hub = answer.OfficeHub()
    for body in meanwhile:
        hub.publish(chat, body | {"name": tool} if body is FINISHED else body)
    if "forgotten" in where:
        hub.publish("elsewhere", IDLE)
        meanwhile = []
    elif "another chat" in where:
        hub.publish("elsewhere", {"type": "tool_started", "id": "c2", "name": "other"})
        hub.publish("elsewhere", IDLE)

    hub.model = "model-b"
    hub_seq = max((frame.get("seq", 0) for frame in other.connect(hub)), default=0)
    frames = page.connect(hub)
    for name, each in (("the page", page), ("a page that is opened afresh", other)):
        shown = {"status": each.status, "tool": each.tool}
        expect(shown, {"status": status, "tool": tool if tool_runs else None}, f"what {name} shows")
    expect(other.read(), [], "what another page was sent when this one attached")
    replayed = [frame["type"] for frame in frames if "seq" in frame]
    expect(replayed, [body["type"] for body in meanwhile], "the envelopes in the answer")
    types = [frame["type"] for frame in frames]
    expect(types.count("gap"), int("new hub" in where or "forgotten" in where), "the count of gaps")
    require(
        types[-1] == "attached" and types.count("attached") == 1,
        f"The answer must end with its one attached frame, but it was {types}.",
    )
    usual = {"model": hub.model, "after": hub_seq}
    expect({name: frames[-1].get(name, "missing") for name in usual}, usual, "the attached frame")
