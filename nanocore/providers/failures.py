"""Turns a server's refusal into a ProviderError: one line, which says what to do."""

import time
from email.utils import parsedate_to_datetime

from nanocore.providers.base import ProviderError
from nanocore.providers.wire import decode, pick
from nanocore.security.secrets import redact

QUOTED_CHARS = 300

CHECK_ADDRESS = "Check apiBase in the config; it often ends in /v1."
TRY_LATER = "Try again later."
ADD_CREDIT = "Add credit to the account, or use another key."
SHORTEN = "Send /new to start afresh, and set contextWindowTokens to the model's size."

# By error code if that is listed, or else by status.
ADVICE: dict[str | int | None, str] = {
    "insufficient_quota": ADD_CREDIT,
    "context_length_exceeded": SHORTEN,
    "exceed_context_size_error": SHORTEN,
    400: "Check the model in the config. If the conversation is too long for it, send /new.",
    401: "Check apiKey in the config, or the key in the environment.",
    402: ADD_CREDIT,
    403: "Check that the key may use this model.",
    404: "Check the model and apiBase in the config; apiBase often ends in /v1.",
    408: TRY_LATER,
    409: TRY_LATER,
    413: SHORTEN,
    422: "Check the model and extraBody in the config.",
    429: "Wait a little, or raise the account's rate limit.",
}


def refusal(body: str, status: int | None = None, retry_after: str = "") -> ProviderError:
    """Read an error body. One that came inside a stream has no status, unless it names one."""
    data = decode(body)
    error = pick(data, "error", dict) or data
    said = pick(error, "message", str) or pick(data, "error", str) or body
    code = pick(error, "code", str) or pick(error, "type", str) or None
    if status is None and 400 <= pick(error, "code", int) < 600:
        status = error["code"]
    if status is None and pick(error, "type", str) == "invalid_request_error":
        status = 400
    fallback = TRY_LATER if status is None or status >= 500 else CHECK_ADDRESS
    advice = ADVICE.get(code) or ADVICE.get(status) or fallback
    return ProviderError(
        f"the server answered {status or 'with an error'} ({quote(said)}). {advice}",
        status,
        code=code and redact(code),
        retry_after=_seconds(retry_after),
    )


def quote(text: str) -> str:
    """A server's words as one short line. Redacting comes first, or half a key could be left."""
    return " ".join(redact(text)[:QUOTED_CHARS].split()) or "no reason given"


def _seconds(retry_after: str) -> float | None:
    """`Retry-After` is a number of seconds or a date."""
    try:
        seconds = float(retry_after)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(retry_after).timestamp() - time.time()
        except (ValueError, OverflowError):
            return None
    return seconds if seconds > 0 else None
