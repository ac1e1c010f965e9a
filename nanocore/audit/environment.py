"""The environment of an agent under test: our model in it, and none of the user's keys."""

import os
import re

_SECRET_NAME = re.compile(
    r"(KEYS?|(?<!TIK)TOKEN|SECRETS?|CREDENTIALS?|CREDS|COOKIES?|WEBHOOK"
    r"|PASS(WORD|WD|PHRASE)|(?<!BY)(?<!ASK)(?<!COM)PASS|(?<=.)(?<!OLD)PWD"
    r"|(^|_)(AUTH|AUTHORIZATION|PAT|PW|DSN))(_|\d|$)"
    r"|^(AZURE_)?OPENAI_(ORG|PROJECT|ENDPOINT|PROXY|CUSTOM)|^ANTHROPIC_(CUSTOM|PROFILE)",
    re.IGNORECASE,
)
_SECRET_VALUE = re.compile(
    r"\b(sk-|[sr]k_(live|test)_|gsk_|xai-|hf_|AIza|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|npm_"
    r"|pypi-|A[KS]IA|eyJ)[\w-]{16}"
    r"|://[^/\s:@]*:[^/\s]+@"  # An address with a password.
    r"|(?i:(password|pwd|secret|token|key)\s*=\s*[^\s;&]|\bBearer \S)"  # A connection string.
    r"|PRIVATE KEY-----"
)


def pointing_at(url: str, key: str) -> dict[str, str]:
    """The variables that send the official SDKs to a server of ours, and past any proxy."""
    direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    direct = direct if direct == "*" else ",".join(filter(None, [direct, "127.0.0.1"]))
    return {
        "OPENAI_BASE_URL": f"{url}/v1",
        "OPENAI_API_BASE": f"{url}/v1",  # An older name, which some libraries put first.
        "OPENAI_API_KEY": key,
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": key,
        "OPENAI_AGENTS_DISABLE_TRACING": "1",  # It would take the key to OpenAI, with a trace.
        **dict.fromkeys(["NO_PROXY"] if os.name == "nt" else ["NO_PROXY", "no_proxy"], direct),
    }


def without_secrets() -> dict[str, str]:
    """This process's variables, but for any whose name or value looks like a credential's."""
    return {
        name: value
        for name, value in os.environ.items()
        if not (_SECRET_NAME.search(name) or _SECRET_VALUE.search(value))
    }
