"""API keys are named once, and then blanked at each place where data leaves.

Those are a line of a file (`jsonl.dump_line`), a log entry (`log.scope.plain`), a reply and its
progress, a frame, the terminal (`printable`), a tool's result and a `ProviderError`. Other code
has one duty: to redact a text before cutting it, or half a key could be left.
"""

import json
import re
from typing import Any

REDACTED = "[redacted]"

# Local servers take placeholders such as "ollama"; blanking those would damage ordinary text.
MIN_SECRET_CHARS = 8

# Our own words must stay readable even if "assistant" is somebody's token. They are the names of
# fields and the values of these, and no real key looks like one.
_OUR_WORD = re.compile("[a-z_]+")
_TAGS = ("role", "type", "_type")

_secrets: list[str] = []


def keep_secret(secret: str) -> None:
    """Have `redact` blank this text for the rest of the process."""
    if len(secret) >= MIN_SECRET_CHARS:
        # A call's arguments are JSON text and an error is often a repr. Both escape a quote.
        escaped = [json.dumps(secret), json.dumps(secret, ensure_ascii=False), repr(secret)]
        spellings = {secret, *(quoted[1:-1] for quoted in escaped), *_secrets}
        _secrets[:] = sorted(spellings, key=len, reverse=True)  # One key may contain another.


def redact(text: str) -> str:
    """Replace every known secret in the text."""
    for secret in _secrets:
        text = text.replace(secret, REDACTED)
    return text


def redact_values(data: Any) -> Any:
    """Redact the texts in a record that is about to be encoded, and leave its shape alone."""
    if not _secrets:
        return data
    if isinstance(data, dict):
        return {
            _redact_word(name): _redact_word(v) if name in _TAGS else redact_values(v)
            for name, v in data.items()
        }
    if isinstance(data, list | tuple):
        return [redact_values(item) for item in data]
    return redact(data) if isinstance(data, str) else data


def _redact_word(data: Any) -> Any:
    return data if isinstance(data, str) and _OUR_WORD.fullmatch(data) else redact_values(data)


class StreamRedactor:
    """Redacts text that comes in pieces, where a key is nearly always split over several."""

    def __init__(self) -> None:
        self._held = ""

    def feed(self, piece: str) -> str:
        """Return what can be shown now. An ending that may be the start of a key waits."""
        text = redact(self._held + piece)
        starts = (n for key in _secrets for n in range(1, len(key)) if text.endswith(key[:n]))
        cut = len(text) - max(starts, default=0)
        self._held = text[cut:]
        return text[:cut]

    def finish(self) -> str:
        """Return what was waiting: it turned out to be no key."""
        held, self._held = self._held, ""
        return held
