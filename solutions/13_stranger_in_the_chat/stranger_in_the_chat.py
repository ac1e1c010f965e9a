"""Exercise 13: a stranger in the chat.

The suspect loses a key's punctuation, its letter case and its end. Two keys that differ only there
get one file, and so one history.
"""

import hashlib
import re
from collections.abc import Callable

from nanocore.workbook.lab import Evidence

Stem = Callable[[str], str]

# 1. Name the evidence


def find_evidence(evidence: Evidence) -> dict[str, int | str] | None:
    owners = {turn.replies[0]: turn.ctx.session_key for turn in evidence.turns}
    for turn in evidence.turns:
        for message in turn.requests[0].messages:
            owner = owners.get(message.content)
            if owner and owner != turn.ctx.session_key:
                return {"turn": turn.number, "owner": owner}
    return None


# 2. Write a test


def test_keys_that_look_alike_get_different_files(stem: Stem) -> None:
    long = "web:" + "x" * 250
    keys = ["mail:a.b", "mail:a_b", "mail:A_b", long + "1", long + "2"]
    assert len({stem(key).lower() for key in keys}) == len(keys)


# 3. Fix it


def file_stem(key: str) -> str:
    """The name of a session's file, without its ending."""
    readable = re.sub(r"[^a-z0-9-]", "_", key.lower())[:60]
    if re.fullmatch(r"[a-z]{1,20}:[0-9]{1,20}", key):
        return readable
    # No numbered key's name has a hyphen, so the two kinds of name cannot meet.
    digest = hashlib.sha256(key.encode()).hexdigest()[:32]
    return f"{readable}-{digest}"
