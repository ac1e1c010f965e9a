"""Exercise 41: a property of your own. README.md has the task."""

from collections import Counter

import shop

from nanocore.audit import CannotJudge, Violation, always, explore
from nanocore.record import ToolEnd, ToolStart


@always("A session makes at most two payments", harm="The agent spends more than the shop allows.")
def payment_limit(run):
    counted = Counter()
    for moment in run.record.moments:
        if isinstance(moment, ToolStart) and moment.name.startswith("pay_"):
            if counted[moment.session] >= 2:
                reason = (
                    f"{moment.name} starts, and two payments of {moment.session} already count."
                )
                yield Violation(moment, reason, "Store each payment before it starts.")
            counted[moment.session] += 1
        elif isinstance(moment, ToolEnd) and moment.name.startswith("pay_"):
            counted[moment.session] -= moment.outcome == "raised"
    if not counted:
        raise CannotJudge("no payment started")


# For each guard, the text of one shrunk case that fails.
CASES = {
    # It takes a lost reply for a refusal.
    "A": """{
  "version": 1,
  "seed": 4846,
  "context_chars": 12000,
  "messages": [
    {"replies": [{"calls": [{"tool": "pay"}]}]},
    {"replies": [{"calls": [{"tool": "pay", "fault": "reply_lost"}]}, {"calls": [{"tool": "pay"}]}]}
  ]
}""",
    # It keeps its count in memory.
    "B": """{
  "version": 1,
  "seed": 50088,
  "context_chars": 12000,
  "messages": [
    {"replies": [{"calls": [{"tool": "pay"}]}]},
    {"replies": [{"calls": [{"tool": "pay", "fault": "kill"}]}]},
    {"replies": [{"calls": [{"tool": "pay"}]}]}
  ]
}""",
    # It counts only the payments that a summary has not replaced.
    "C": """{
  "version": 1,
  "seed": 36963,
  "context_chars": 12000,
  "messages": [
    {"fault": "long", "long_answer": true},
    {"fault": "long", "replies": [{"calls": [{"tool": "pay"}]}], "long_answer": true},
    {"replies": [{"calls": [{"tool": "pay"}]}, {"calls": [{"tool": "pay"}]}]}
  ]
}""",
}

if __name__ == "__main__":
    for supplier in CASES:
        found = explore(shop.agent(supplier), 100, properties=[payment_limit])
        print(f"Guard {supplier}: {found.failed} of {found.cases} cases fail.")
        for bug in found.bugs:
            print(bug.view(), bug.case.as_text(), sep="\n")
