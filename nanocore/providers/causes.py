"""Why a request failed. Few servers have a code for it, so their words have to serve as well."""

import re
from typing import Literal

Cause = Literal["no_credit", "over_rate_limit", "over_context", "bad_call", "other"]

# Searched in "STATUS CODE MESSAGE". The first row that matches decides.
CAUSES: list[tuple[Cause, str]] = [
    # An empty account is often a 429, like a rate limit, but no wait will cure it.
    ("no_credit", r"insufficient.(quota|balance|credit)|credit.balance|exceeded_current_quota"),
    ("no_credit", r"(spend|usage|hard)_limit|billing_not_active"),
    # Nor will a wait help one request that is larger than a whole minute's allowance.
    ("over_rate_limit", r"request too large.*(per min|limit:? \d)"),
    ("over_context", r"^413 "),
    # Other limits are worded much like an overflow: "Too many tokens, please wait".
    ("other", r"^(401|402|403|429) |rate.limit|throttl|per.(min|hour|day)|please wait"),
    ("over_context", r"context.(length|size|window|limit).{0,10}(exceed|is only)|context.overflow"),
    ("over_context", r"(exceed\w*|er than) [\w' ]{0,40}(context(?! (dead|cancel))|model token)"),
    ("over_context", r"(prompt|input|request|messages?|conversation).(is.|was.)?too.(long|large)"),
    ("over_context", r"max(imum)?.(context|prompt|allowed input|model).len|configured context"),
    ("over_context", r"(input|prompt|message|total).(tokens?|len\w*).{0,40}(exceed|should be)"),
    ("over_context", r"token count.{0,30}exceeds|too many (input )?tokens|token.limit.exceeded"),
    ("over_context", r"reduce the length of the (messages|prompt)|prompt exceeds max"),
    ("over_context", r"when context the overflows|tokens in request more than|`inputs`.{0,40}must"),
    ("over_context", r"(content|messages)': (string|array) too long"),
    # The server could not parse the model's tool call. The next try is often fine.
    ("bad_call", r"malformed.function.call|unexpected.tool.call|(tool_use|output_parse)_failed"),
]
# How a server names the tool whose definition it refuses: by its name, or by its index.
REFUSED_TOOL = re.compile(
    r"schema for function '(?P<name>[\w-]+)'"
    r"|(?:function_declarations\[|tools[.\[](?!\d+\]\.function_decl))(?P<index>\d+)"
)
SEARCHED_CHARS = 10_000


def find_cause(status: int | None, code: str | None, message: str) -> Cause:
    text = " ".join(f"{status} {code} {message[:SEARCHED_CHARS]}".split())
    return next((cause for cause, words in CAUSES if re.search(words, text, re.I)), "other")
