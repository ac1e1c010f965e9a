"""The cases that are the same in every run. `nanocore audit --case` can replay each of them."""

from pathlib import Path

from nanocore.audit import load_case

ONE_AT_A_TIME = ["tools", "replies_with_calls", "replies_with_text", "messages"]
# Random cases seldom bring these faults together.
TOGETHER = [
    "results_and_a_kill",
    "an_old_id_and_a_kill",
    "a_paste_and_summaries",
    "results_and_summaries",
]


def load(name):
    return load_case(Path(__file__).parent / "cases" / f"{name}.json")
