"""The part as it was during the incident. Fix the copy in your own file, not this."""

import re


def file_stem(key: str) -> str:
    """The name of a session's file, without its ending."""
    return re.sub(r"[^a-z0-9-]", "_", key.lower())[:100]
