"""API keys are named once and then blanked wherever text is logged, stored or shown."""

REDACTED = "[redacted]"

# Local servers take placeholders such as "ollama"; blanking those would damage ordinary text.
MIN_SECRET_CHARS = 8

_secrets: list[str] = []


def keep_secret(secret: str) -> None:
    """Have `redact` blank this text for the rest of the process."""
    if len(secret) >= MIN_SECRET_CHARS and secret not in _secrets:
        _secrets.append(secret)
        _secrets.sort(key=len, reverse=True)  # One key may contain another.


def redact(text: str) -> str:
    """Replace every known secret in the text."""
    for secret in _secrets:
        text = text.replace(secret, REDACTED)
    return text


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
