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
