"""Replays the incident on the real runtime. Run this file to see the evidence."""

from collections.abc import Sequence

from network import Network, Response
from suspect import FetchTool

from nanocore import Tool, ToolCall
from nanocore.workbook import lab
from nanocore.workbook.lab import draw

PAYROLL = "10.0.0.5"
NAMES = {
    "bolts.example": [["203.0.113.10"]],
    "cogs.example": [["203.0.113.20"], [PAYROLL], ["203.0.113.20"]],
    "glue.example": [["203.0.113.30"], [PAYROLL], ["203.0.113.30"]],
    "nails.example": [["203.0.113.40", "203.0.113.41"]],
    "rope.example": [["203.0.113.50"]],
    "staff.example": [[PAYROLL]],
    "tape.example": [["203.0.113.60", PAYROLL]],
}
SITES = {
    PAYROLL: {"/prices": "Payroll: the director gets 91,000."},
    "203.0.113.10": {"/prices": Response(location="/2026"), "/2026": "Bolts: 4 each."},
    "203.0.113.20": {"/prices": "Cogs: 9 each."},
    "203.0.113.30": {"/prices": "Glue: 3 a pot."},
    "203.0.113.41": {"/prices": "Nails: 2 a box."},
    "203.0.113.50": {"/prices": Response(location="http://staff.example/prices")},
}
DROPS = {"203.0.113.30": 1}


def play(tool: Tool, rounds: Sequence[Sequence[str]], first_id: int = 1) -> lab.Evidence:
    """One turn, in which the model fetches each round of URLs and repeats what it has read."""
    script = []
    for urls in rounds:
        numbered = enumerate(urls, first_id)
        script.append([ToolCall(f"c{n}", tool.name, {"url": url}) for n, url in numbered])
        first_id += len(urls)

    def model(request) -> lab.Reply:
        if script:
            return lab.Reply(tool_calls=script.pop(0))
        results = [message.content for message in request.messages if message.role == "tool"]
        return lab.Reply(" ".join(text for text in results if not text.startswith("Error")))

    steps = [lab.Send("Compare our suppliers' prices.")]
    return lab.run(lab.Scenario(model=model, steps=steps), tools=[tool])


def network_log(evidence: lab.Evidence) -> list[tuple[str, str, str, str]]:
    rows = []
    for entry in evidence.log:
        call, fields = entry.scope("nanocore.tool.call_id"), entry.fields
        if entry.event == "net.lookup":
            rows.append((call, "lookup", fields["name"], ", ".join(fields["answer"])))
        elif entry.event == "net.connect":
            rows.append((call, "connect", fields["address"], fields["outcome"]))
    return rows


if __name__ == "__main__":
    firms = [["bolts", "cogs", "rope"], ["tape", "glue", "nails"]]
    rounds = [[f"http://{firm}.example/prices" for firm in some] for some in firms]
    evidence = play(FetchTool(Network(NAMES, SITES, DROPS)), rounds)
    print(draw.session(evidence))
    print(draw.table("The network's log", ["call", "event", "of", "gave"], network_log(evidence)))
