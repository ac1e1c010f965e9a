"""Every server says that it speaks Chat Completions. This is where their requests must differ."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Server:
    """The defaults suit a server that takes back whatever it gave."""

    reasoning_field: str | None = None  # None is the field it came in, and "" is not to send it.
    needs_reasoning: bool = False  # On every assistant message, even if there was none.
    takes_extras: bool = True  # It lets a message have fields that it does not know.
    stream_options: bool = True
    short_ids: bool = False  # A call's id is nine letters and digits.
    user_after_tool: bool = True
    key_header: str = ""  # Where the key goes, besides Authorization.


SERVERS = {
    "azure": Server(key_header="api-key"),
    "cerebras": Server("reasoning", takes_extras=False),
    "deepseek": Server("reasoning_content", needs_reasoning=True),
    "groq": Server("", takes_extras=False),
    "kimi": Server("reasoning_content", needs_reasoning=True),
    "mistral": Server(
        "", takes_extras=False, stream_options=False, short_ids=True, user_after_tool=False
    ),
    "moonshot": Server("reasoning_content", needs_reasoning=True),
    "openrouter": Server(),  # It adapts the request itself, whoever made the model.
}


def find_server(*clues: str) -> Server:
    """The row that the first telling clue names. Give the surest clue first."""
    rows = (row for clue in clues for name, row in SERVERS.items() if name in clue.lower())
    return next(rows, Server())
