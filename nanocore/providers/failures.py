"""Turns a server's refusal into a ProviderError: one line, which says what to do."""

import json
import re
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

# An empty account is often a 429, like a rate limit, but no wait will cure it.
NO_CREDIT = re.compile(
    r"insufficient.(quota|balance|credit)|credit.balance|exceeded_current_quota"
    r"|(spend|usage|hard)_limit|billing_not_active",
    re.IGNORECASE,
)

# By error code if that is listed, or else by status.
ADVICE: dict[str | int | None, str] = {
    "insufficient_quota": ADD_CREDIT,
    400: "Check the model in the config. If the conversation is too long for it, send /new.",
    401: "Check apiKey in the config, or the key in the environment.",
    402: ADD_CREDIT,
    403: "Check that the key may use this model.",
    404: "Check the model and apiBase in the config; apiBase often ends in /v1.",
    407: "Check the proxy's user name and password.",
    408: TRY_LATER,
    409: TRY_LATER,
    422: "Check the model and extraBody in the config.",
    429: "Wait a little, or raise the account's rate limit.",
}


def refusal(
    body: str, status: int | None = None, retry_after: str = "", via: str = ""
) -> ProviderError:
    """Read an error body. One that came inside a stream has no status, unless it names one."""
    data = decode(body)
    error = pick(data, "error", dict) or data
    said = pick(error, "message", str) or pick(data, "error", str) or body
    said += " " + pick(error.get("metadata"), "raw", str)  # A router passes on the real reason.
    code = pick(error, "code", str) or pick(error, "type", str) or None
    if NO_CREDIT.search(f"{code} {error.get('type')} {said}"):
        code = "insufficient_quota"
    for detail in pick(error, "details", list):  # Gemini names the wait here, in no header.
        retry_after = retry_after or pick(detail, "retryDelay", str).removesuffix("s")
    if status is None and 400 <= pick(error, "code", int) < 600:
        status = error["code"]
    if status is None and pick(error, "type", str) == "invalid_request_error":
        status = 400
    fallback = TRY_LATER if status is None or status >= 500 else CHECK_ADDRESS
    advice = ADVICE.get(code) or ADVICE.get(status) or fallback
    if ProviderError(said, status, code=code).is_overflow:
        advice = SHORTEN
    return ProviderError(
        f"the server answered {status or 'with an error'}{via} ({quote(said)}). {advice}",
        status,
        code=code,
        retry_after=_seconds(retry_after),
    )


def not_understood(what: str, value: object) -> ProviderError:
    report = f"the reply's {what} has a shape that nanocore cannot read"
    return ProviderError(f"{report} ({quote(json.dumps(value))}). Try another model.", 200)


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
