"""Which format is spoken at which path."""

import re

from nanocore.audit.formats import anthropic, chat
from nanocore.audit.formats.exchange import Format
from nanocore.audit.formats.responses import Responses

# SDKs disagree on whether a base URL ends in /v1, so any number will do. The rest is Azure's.
_PREFIX = re.compile(r"(/+(v1|openai|anthropic)(?=/))*(/+deployments/(?P<deployment>[^/]+))?/*")


def formats() -> dict[str, Format]:
    """Each format by its path, with a fresh memory. Make one for each run."""
    return {"/chat/completions": chat, "/responses": Responses(), "/messages": anthropic}


def format_at(path: str, served: dict[str, Format]) -> Format | None:
    """The one of `formats()` that answers at a URL's path."""
    return served.get(split_path(path)[0])


def split_path(path: str) -> tuple[str, str]:
    """A path without its prefixes, and the Azure deployment that it names, if any."""
    prefix = _PREFIX.match(path)
    assert prefix
    return "/" + path[prefix.end() :].rstrip("/"), prefix["deployment"] or ""
