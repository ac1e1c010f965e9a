"""A huge result would be sent again with every later request, so it goes to a file instead.

When a request does not fit the model's context, older messages are shortened in the same way.
"""

import hashlib
import re
from dataclasses import replace
from pathlib import Path

from nanocore.atomic import write_whole
from nanocore.messages import AssistantMessage, Message, ToolCall

FOLDER = "tool-results"
PREVIEW_CHARS = 1_200
NOTE = re.compile(r"\n\[(Cut off|Shortened to fit the context)\. .*\]\Z")


def shorten(content: str, limit: int, workspace: Path | None) -> str:
    """Return the content if it fits, or else its beginning and where to find the rest."""
    if len(content) <= limit:
        return content
    where = _put_away(content, workspace) or f"The whole result has {len(content)} characters."
    return f"{content[: min(PREVIEW_CHARS, limit // 2)]}\n[Cut off. {where}]"


def shorten_text(text: str, keep: int, workspace: Path | None = None) -> str:
    """The start of a text, and a note. One that was shortened before keeps the note it has."""
    if noted := NOTE.search(text):
        return text[:keep] + noted[0] if noted.start() > keep + 100 or not keep else text
    if len(text) <= keep + 100:  # The note would take the room that is freed.
        return text
    where = _put_away(text, workspace) or f"It has {len(text)} characters."
    return f"{text[:keep]}\n[Shortened to fit the context. {where}]"


def shorten_message(message: Message, keep: int, workspace: Path | None) -> Message:
    """Only a result goes to a file, since every chat can read the workspace."""
    if isinstance(message, AssistantMessage):
        calls = tuple(_shorten_call(call, keep) for call in message.tool_calls)
        message = replace(message, tool_calls=calls)
    folder = workspace if message.role == "tool" else None
    return replace(message, content=shorten_text(message.content, keep, folder))


def _shorten_call(call: ToolCall, keep: int) -> ToolCall:
    if isinstance(call.arguments, str):
        return replace(call, arguments=shorten_text(call.arguments, keep))
    short = {name: shorten_text(str(value), keep) for name, value in call.arguments.items()}
    cut = {name: text for name, text in short.items() if NOTE.search(text)}
    return replace(call, arguments=call.arguments | cut)


def _put_away(content: str, workspace: Path | None) -> str:
    """Write the content to a file and say where it is, or say nothing if that cannot be done."""
    if workspace is None:
        return ""
    data = content.encode("utf-8", "replace")
    # Named by content: a call id is the model's text, and may be no safe file name.
    path = f"{FOLDER}/{hashlib.sha256(data).hexdigest()[:16]}.txt"
    try:
        (workspace / FOLDER).mkdir(exist_ok=True)
        write_whole(workspace / path, data)
    except OSError:  # The tool has acted, so it must get a result even on a full disk.
        return ""
    return f"All {len(content)} characters are in {path}."
