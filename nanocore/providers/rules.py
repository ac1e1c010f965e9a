"""The stand-in that the command line uses when no model is configured.

It has no memory. Whatever it seems to remember was in the request, which is the point.
"""

import re
from collections.abc import Sequence
from itertools import takewhile

from nanocore.messages import Json, Message, ToolCall, ToolMessage, UserMessage
from nanocore.providers.base import LLMRequest
from nanocore.providers.fake import Reply

# "Reply with X only", "say X and nothing else", "answer with just X".
ASK = r"\b(?:reply|respond|answer|say|return|output|print)(?: back| to me)?(?: with)?+:?\s++"
# Every stretch has a longest length. Otherwise a long paste would take quadratic time.
IN_SENTENCE = r"(?:(?![.?!]\s).){1,300}?"
GAP = r"[^.?!]{0,100}"
ALONE = r"(?:only|just|exactly|nothing but)"
MARKERS = [
    re.compile(ASK + pattern, re.IGNORECASE | re.DOTALL)
    for pattern in (
        rf"(?!{ALONE}:?\s++(?!only))({IN_SENTENCE}),? (?:only|and nothing \w+)(?! only)\b",
        rf"{ALONE}(?: with)?:?\s++(.{{1,300}}?)(?:,? and nothing \w+|[.!]?$|[.!]\s)",
        r"(?<=reply with )(.{1,300}) only\b",
        r"(?-i:([A-Z][A-Z0-9_-]+))[.!]?$",
    )
]
NOUN = r"(?:marker|word|token|code(?: ?word)?|phrase|string|text)"
LABEL = re.compile(rf"^(?:the|this) (?:\w+ )?{NOUN}:?\s+(?=\S)", re.IGNORECASE)
# These speak of a marker and name none: "the same word", "What did I ask you to say?"
POINTER = re.compile(rf"it|that|(?:the|that|this) (?:\w+ )?{NOUN}(?: again)?", re.IGNORECASE)
RECALL = re.compile(
    rf"\b(?:what|which|repeat|recall|remind me)\b{GAP}\b(?:marker|(?:ask|tell|told)\w* you"
    rf"|{NOUN}\b{GAP}\b(?:previous|earlier|before|last|did)|(?:previous|earlier|last) {NOUN})\b",
    re.IGNORECASE,
)
READ = re.compile(r"\bread\b(.*)", re.IGNORECASE)
LIST = re.compile(r"\b(?:list|(?:what|which) files)\b(?:.*\b(?:in|under)\b)?(.*)", re.IGNORECASE)
QUOTED = re.compile(r"""(?<!\w)(["'`])(.+?)\1""")
FILLER = {"the", "a", "my", "all", "me", "file", "files", "folder", "directory", "workspace"}

NO_MARKER = "No earlier message in this request names a marker."
HELP = (
    "I am a fake that follows a few rules. Try 'Reply with HELLO only.', 'What marker did the "
    "previous message ask you to return?', 'List the files.' or 'Read notes.txt.'"
)


def answer_by_rules(request: LLMRequest) -> Reply:
    """Answer a request from its messages alone."""
    *earlier, last = request.messages
    if not request.tools and request.messages[0].content.startswith("Summarise this conversation"):
        return _say("The user tried out a fake that follows a few rules.")
    if isinstance(last, ToolMessage):
        results = takewhile(lambda m: isinstance(m, ToolMessage), reversed(request.messages))
        return _say("The tool returned:\n" + "\n".join(result.content for result in results))
    if (marker := _marker(last.content)) is not None:
        return _say(marker or _last_marker(earlier) or NO_MARKER)
    if request.tools and (read := READ.search(last.content)) and (path := _path(read[1])):
        return _call(request, "read_file", {"path": path})
    if request.tools and (listing := LIST.search(last.content)):
        return _call(request, "list_dir", {"path": _path(listing[1]) or "."})
    return _say(HELP)


def _marker(text: str) -> str | None:
    """The marker that a message names. It is empty if the message asks for an earlier one."""
    found = next(filter(None, (pattern.search(text) for pattern in MARKERS)), None)
    if RECALL.search(text.replace(found[1], "") if found else text):
        return ""
    if not found:
        return None
    if POINTER.fullmatch(found[1]) and not found[1].isupper():
        return ""
    marker = LABEL.sub("", found[1])
    return quoted[2] if (quoted := QUOTED.fullmatch(marker)) else marker


def _last_marker(messages: Sequence[Message]) -> str | None:
    markers = (_marker(m.content) for m in reversed(messages) if isinstance(m, UserMessage))
    return next(filter(None, markers), None)


def _path(words: str) -> str | None:
    """Pick the path out of the rest of a sentence."""
    if quoted := QUOTED.search(words):
        return quoted[2]
    names = [word.rstrip(".,;:!?") for word in words.split()]
    names = [name for name in names if name and name.lower() not in FILLER]
    pathlike = [name for name in names if "." in name or "/" in name]
    return pathlike[0] if pathlike else names[0] if len(names) == 1 else None


def _say(text: str) -> Reply:
    return Reply(deltas=re.findall(r"\s*\S+", text.rstrip()))


def _call(request: LLMRequest, name: str, arguments: Json) -> Reply:
    return Reply(tool_calls=[ToolCall(f"call_{len(request.messages)}", name, arguments)])
