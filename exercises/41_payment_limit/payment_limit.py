"""Exercise 41: a property of your own. README.md has the task."""

import shop

from nanocore.audit import CannotJudge, Violation, always, explore
from nanocore.record import ToolEnd, ToolStart


@always("A session makes at most two payments", harm="The agent spends more than the shop allows.")
def payment_limit(run):
    raise NotImplementedError


# For each guard, the text of one shrunk case that fails.
CASES = {
    "A": """""",
    "B": """""",
    "C": """""",
}

if __name__ == "__main__":
    print("Write the search here.")
