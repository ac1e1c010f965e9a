"""Turns a server's refusal into a ProviderError: one line, which says what to do."""

import json
import time
from email.utils import parsedate_to_datetime

from nanocore.providers.base import ProviderError
from nanocore.providers.causes import find_cause
from nanocore.providers.wire import decode, pick
from nanocore.security.secrets import redact

QUOTED_CHARS = 300

CHECK_ADDRESS = "Check apiBase in the config; it often ends in /v1."
TRY_LATER = "Try again later."
ADD_CREDIT = "Add credit to the account, or use another key."
GAVE_UP = ("insufficient_system_resource", "aborted", "abort", "error", "network_error")

# By cause if that is listed, or else by status.
ADVICE: dict[str | int | None, str] = {
    "no_credit": ADD_CREDIT,
    # The user sees these two only after the runtime has shortened all that it may.
    "over_context": "Send a shorter message, or use a model with more contextWindowTokens.",
    "over_rate_limit": "Send a shorter message, or raise the account's limit on tokens a minute.",
    "bad_call": "The model wrote a broken tool call. Ask again, or try another model.",
    400: "Check the model and extraBody in the config. If only this chat fails, send /new.",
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
    for detail in pick(error, "details", list):  # Gemini names the wait here, in no header.
        retry_after = retry_after or pick(detail, "retryDelay", str).removesuffix("s")
    if status is None and 400 <= pick(error, "code", int) < 600:
        status = error["code"]
    if status is None and pick(error, "type", str) == "invalid_request_error":
        status = 400
    cause = find_cause(status, f"{code} {error.get('type')}", said)
    fallback = TRY_LATER if status is None or status >= 500 else CHECK_ADDRESS
    advice = ADVICE.get(cause) or ADVICE.get(status) or fallback
    refused = ProviderError(
        f"the server answered {status or 'with an error'}{via} ({quote(said)}). {advice}",
        status,
        code="insufficient_quota" if cause == "no_credit" else code,
        retry_after=_seconds(retry_after),
    )
    refused.cause = cause  # Found in all that the server said, of which the message has the start.
    return refused


def stopped(finish_reason: str) -> ProviderError:
    """The reply ended for a reason that may mean that it is not whole."""
    if finish_reason.lower() in GAVE_UP:
        return ProviderError(f"the server gave up ({finish_reason}). {TRY_LATER}")
    advice = ADVICE.get(find_cause(200, None, finish_reason), "Try other words.")
    return ProviderError(f"the server stopped the reply ({quote(finish_reason)}). {advice}", 200)


def no_completion(text: str) -> ProviderError:
    return ProviderError(f"the answer is no chat completion ({quote(text)}). {CHECK_ADDRESS}", 200)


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
