"""Replays the incident on the real runtime. Run this file to see what the shop sent you."""

from collections.abc import Sequence
from dataclasses import dataclass

from suspect import Deployment
from vendor import Vendor

from nanocore import TurnContext, TurnProbe
from nanocore.workbook import lab
from nanocore.workbook.lab import Crash, Send, draw

OUTAGE = "outage"  # A step: the vendor answers the next request with 503.

REFUND = {"properties": {"amount": {"type": "integer"}}, "required": ["amount"]}
TOOLS = [
    lab.ScriptedTool("track", "It left the warehouse on Monday and should arrive on Friday."),
    lab.ScriptedTool(
        "refund", "The refund is on its way and will take three working days.", parameters=REFUND
    ),
]
THAT_WEEK = [
    Send("Hello. My card is 1111222233334444, if you need it.", "shop:a"),
    Send("Where is order 812?", "shop:b"),
    Send("Then refund 250 to voucher.", "shop:a"),
    Send("That is too late for me.", "shop:b"),
    OUTAGE,
    Send("Please refund 35 to 5555666677778888.", "shop:b"),
    Send("All right, refund 90 to voucher.", "shop:a"),
    Crash(),
    Send("Good morning. Where is order 640?", "shop:a"),
    Send("Good morning. Where is order 813?", "shop:b"),
    Crash(),
    Send("Hello?", "shop:b"),
    Send("Thank you.", "shop:a"),
]


@dataclass(frozen=True)
class Incident:
    evidence: lab.Evidence
    wire: list[dict]


class _CountTurns(TurnProbe):
    def __init__(self, vendor: Vendor) -> None:
        self._vendor = vendor

    async def before_state(self, ctx: TurnContext) -> None:
        self._vendor.turn += not ctx.trace


def play(deployment: type, steps: Sequence) -> Incident:
    """Run the help desk through these steps. If a part raises an exception, so does this."""
    vendor = Vendor()

    def go_down(agent: object) -> None:
        vendor.outages += 1

    steps = [lab.Do(go_down) if step == OUTAGE else step for step in steps]
    evidence = lab.run(
        lab.Scenario(tools=TOOLS, steps=steps),
        provider=deployment.adapter(vendor),
        sessions=deployment.archive,
        hooks=[deployment.guard()],
        window=deployment.window(),
        probes=[_CountTurns(vendor)],
    )
    for turn in evidence.turns:
        if turn.raised:
            raise turn.raised
    for entry in evidence.log:
        if entry.event == "nanocore.hook.failed":
            raise RuntimeError(entry.fields["message"])
        if entry.event == "nanocore.model.failed" and entry.fields["status"] is None:
            raise RuntimeError(f"The adapter failed: {entry.fields['error']}")
    return Incident(evidence, vendor.wire)


if __name__ == "__main__":
    incident = play(Deployment, THAT_WEEK)
    turns, log = incident.evidence.turns, incident.evidence.log
    said = [(t.number, t.ctx.session_key, t.ctx.msg.content, *t.replies) for t in turns]
    title = "The chats. The desk was restarted after turns 6 and 8"
    print(draw.table(title, ["turn", "chat", "customer", "reply"], said))
    print(draw.log([entry for entry in log if entry.fields.get("level") in ("warning", "error")]))
    sent = [(s["turn"], len(s["request"]["messages"]), s["status"]) for s in incident.wire]
    print(draw.table("The vendor's list of requests", ["turn", "messages", "status"], sent))
