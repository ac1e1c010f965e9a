"""Who may come in. Loopback is not enough: any page in the user's browser can reach it."""

import hmac
import re

from nanocore.errors import NanocoreError

_TOKEN = re.compile(r"[A-Za-z0-9._~-]{8,256}")  # Safe in a URL, and long enough to be redacted.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")


def is_local(hosts: list[str], origins: list[str]) -> bool:
    """Judge a request by its Host and Origin headers.

    A foreign site can point its own name at 127.0.0.1, but the Host then gives it away. Browsers
    always send the Origin when they open a WebSocket; other programs need not.
    """
    if len(hosts) != 1 or not _LOOPBACK.fullmatch(host := hosts[0].lower()):
        return False
    return origins in ([], [f"http://{host}"])


def is_token(offered: str, token: str) -> bool:
    """Compare in constant time, so that the delay does not tell how much of a guess was right."""
    return hmac.compare_digest(offered.encode("ascii", "backslashreplace"), token.encode())


def check_token(token: str, source: str = "the token") -> str:
    if not _TOKEN.fullmatch(token):
        raise NanocoreError(f"{source} must be 8 to 256 of A-Z a-z 0-9 . _ ~ -")
    return token
