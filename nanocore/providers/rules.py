"""The stand-in that the command line uses when no model is configured.

It has no memory. Whatever it seems to remember was in the request, which is the point.
"""

import re
from collections.abc import Sequence
from itertools import takewhile

from nanocore.messages import Json, Message, ToolCall, ToolMessage, UserMessage
from nanocore.providers.base import LLMRequest
from nanocore.providers.fake import Reply

MARKER = re.compile(r"\breply with (.+) only\b", re.IGNORECASE | re.DOTALL)
RECALL = re.compile(r"\b(what|which) marker\b", re.IGNORECASE)
READ = re.compile(r"\bread\b(.*)", re.IGNORECASE)
LIST = re.compile(r"\b(?:list|(?:what|which) files)\b(?:.*\b(?:in|under)\b)?(.*)", re.IGNORECASE)
QUOTED = re.compile(r"""(?<!\w)(["'`])(.+?)\1""")
FILLER = {"the", "a", "my", "all", "me", "file", "files", "folder", "directory", "workspace"}

HELP = (
    "I am a fake that follows a few rules. Try 'Reply with HELLO only.', 'What marker did the "
    "previous message ask you to return?', 'List the files.' or 'Read notes.txt.'"
)


def answer_by_rules(request: LLMRequest) -> Reply:
    """Answer a request from its messages alone."""
    *earlier, last = request.messages
    if isinstance(last, ToolMessage):
        results = takewhile(lambda m: isinstance(m, ToolMessage), reversed(request.messages))
        return _say("The tool returned:\n" + "\n".join(result.content for result in results))
    if marker := MARKER.search(last.content):
        return _say(marker[1])
    if RECALL.search(last.content):
        return _say(_last_marker(earlier) or "No earlier message in this request names a marker.")
    if request.tools and (read := READ.search(last.content)) and (path := _path(read[1])):
        return _call(request, "read_file", {"path": path})
    if request.tools and (listing := LIST.search(last.content)):
        return _call(request, "list_dir", {"path": _path(listing[1]) or "."})
    return _say(HELP)


def _last_marker(messages: Sequence[Message]) -> str | None:
    markers = (MARKER.search(m.content) for m in reversed(messages) if isinstance(m, UserMessage))
    return next((marker[1] for marker in markers if marker), None)


def _path(words: str) -> str | None:
    """Pick the path out of the rest of a sentence."""
    if quoted := QUOTED.search(words):
        return quoted[2]
    names = [word.rstrip(".,;:!?") for word in words.split()]
    names = [name for name in names if name and name.lower() not in FILLER]
    pathlike = [name for name in names if "." in name or "/" in name]
    return pathlike[0] if pathlike else names[0] if len(names) == 1 else None


def _say(text: str) -> Reply:
    return Reply(deltas=re.findall(r"\s*\S+", text))


def _call(request: LLMRequest, name: str, arguments: Json) -> Reply:
    return Reply(tool_calls=[ToolCall(f"call_{len(request.messages)}", name, arguments)])
