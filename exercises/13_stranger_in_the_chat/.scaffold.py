"""Exercise 13: a stranger in the chat. README.md has the task."""

import re
from collections.abc import Callable

from nanocore.workbook.lab import Evidence

Stem = Callable[[str], str]

# 1. Name the evidence


def find_evidence(evidence: Evidence) -> dict[str, int | str] | None:
    """The first "turn" that was sent another chat's message, and that message's "owner"."""
    raise NotImplementedError


# 2. Write a test


def test_the_incident(stem: Stem) -> None:
    """Fails on the suspect, and passes on any function that keeps the contract."""
    raise NotImplementedError


# 3. Fix it


def file_stem(key: str) -> str:
    """The name of a session's file, without its ending."""
    return re.sub(r"[^a-z0-9-]", "_", key.lower())[:100]
