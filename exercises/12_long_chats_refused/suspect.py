"""The history window as it was during the incident. Fix the copy in your own file, not this."""

from collections.abc import Sequence

from nanocore import Message


def trim_history(history: Sequence[Message], limit: int) -> list[Message]:
    """The part of the history that the model is sent."""
    surplus = max(len(history) - limit, 0)
    return list(history[surplus:])
