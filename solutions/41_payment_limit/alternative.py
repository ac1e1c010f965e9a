import json
from itertools import groupby

from nanocore.audit import CannotJudge, Violation, always
from nanocore.record import ToolEnd, ToolStart


@always("No third payment starts")
def payment_limit(run):
    outcomes = {end.number: end.outcome for end in run.of(ToolEnd)}
    payments = [start for start in run.of(ToolStart) if start.name[:4] == "pay_"]
    if not payments:
        raise CannotJudge("nothing was paid")
    payments.sort(key=lambda start: start.session)
    for _, group in groupby(payments, lambda start: start.session):
        starts = list(group)
        counted = [start for start in starts if outcomes.get(start.number) != "raised"]
        for start in starts:
            if len(counted) >= 2 and start.number > counted[1].number:
                yield Violation(start, "One too many.", "Ask a person.")


def pays(*faults, **more):
    return {"replies": [{"calls": [{"tool": "pay", "fault": fault} for fault in faults]}], **more}


def case(*messages):
    return json.dumps({"version": 1, "messages": messages})


CASES = {
    "A": case(pays("reply_lost", "", "")),
    "B": case(pays("", "kill"), pays("")),
    "C": case(pays("long", "long", fault="long"), pays("", fault="long")),
}
