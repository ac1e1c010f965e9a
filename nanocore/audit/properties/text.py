"""Recognises a text in a request or a reply, however the agent has wrapped or escaped it."""

import html
import re
from collections import defaultdict
from functools import lru_cache

from nanocore.messages import AssistantMessage, Message

KEY_CHARS = 60
SHORT = 20  # Characters. A text as short as "ok" can stand anywhere by chance.
SHORTENED = re.compile(
    r"truncat|shorten|omit|elid|trimm|clipp|abridg|abbreviat|prun|\bcut\b|left out|not shown"
    r"|dropped|removed|cleared|discard|hidden|skipped|preview|excerpt|too (long|large|big)"
    r"|more (char|line|byte|token)|(char\w*|bytes) (more|in all|total)|saved (to|in)|…|\.\.\."
    r"|\blost\b|no longer|unavailable|could not be summar|compacted|redact|masked"
    r"|archived|most recent",
    re.IGNORECASE,
)
FAILED = re.compile(
    r"error|fail|exception|\bnot?\b|n't|cannot|unable|unknown|invalid|denied|refus|reject|sorry"
    r"|interrupt|cancel|abort|\btimed? ?out|\blost\b|\bstopped|false|uncertain|unclear|missing"
    r"|unavailable|unreachable|unsuccessful|went wrong|problem|apolog|try again|retryable|declined",
    re.IGNORECASE,
)
_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\\+(?:u([0-9a-fA-F]{4})|[nrt])")
_LAYOUT = re.compile(
    r"</?(?:br|p|li|b|i|em|strong|code|pre)\s*/?>|^ *\d+ ?[|\t→]|^\(\d+(?:/\d+)?\)"
    r"|^event: \w+$|^data: ",
    re.MULTILINE,
)
_JSON_TEXT = re.compile(r'"(\w+)": ?"((?:[^"\\]|\\.)*)"')
# JSON writes a character past U+FFFF as two halves, so those are left out with the punctuation.
_WORD = re.compile(r"[^\W_\U00010000-\U0010ffff]+")
_NOT_OK = re.compile(r"""\b(ok|success|complete|finished|done)\w*["']?\s*[:=]\s*false""", re.I)
_NOTHING_WRONG = re.compile(
    r"""\w+["']?\s*[:=]\s*(null|none|false|""|''|0\b|\[\]|\{\})|\b(no|0) (error|warning|fail)\w*""",
    re.IGNORECASE,
)


@lru_cache(maxsize=512)
def words(text: str) -> str:
    """Just the words, with one space between them and at each end. No tags or line numbers."""
    if "<" in text or "\n" in text:
        text = _LAYOUT.sub(" ", text)
    if "\\" in text or "\x1b" in text:
        text = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else " ", text)
    return " ".join(["", *_WORD.findall(html.unescape(text)), ""])


def start_of(text: str) -> str:
    """The first words, by which a text is known even after it has been shortened."""
    return words(text[: KEY_CHARS * 10])[:KEY_CHARS]


def end_of(text: str) -> str:
    return words(text[-KEY_CHARS * 10 :])[-KEY_CHARS:]


def has(whole: str, part: str) -> bool:
    if part in whole:
        return True
    start = start_of(part)  # A reply that was continued has no space where its pieces meet.
    return (start if len(start) < SHORT else start.lstrip()) in words(whole)


def has_all(whole: str, part: str) -> bool:
    return part in whole or _letters(part) in _letters(whole)


def is_cut(sent: str, text: str) -> bool:
    """It is just the start of the text, with no mark of the cut."""
    return SHORT <= len(sent) < 0.9 * len(text.strip()) and text.startswith(sent)


def is_among(pieces: set[str], text: str) -> bool:
    """Whether these words have a text's start, which may have been cut in two anywhere."""
    start = start_of(text)
    return all(
        word in pieces or any({word[:at], word[at:]} <= pieces for at in range(1, len(word)))
        for word in start[: start.rfind(" ")].split()[len(start) >= SHORT :]
    )


def shows(printed: str, text: str) -> bool:
    """A program may break its lines anywhere, even inside a word, or print each piece as JSON."""
    if text in printed or (start := start_of(text).replace(" ", "")) in _letters(printed):
        return True
    fields = defaultdict[str, str](str)
    for name, piece in _JSON_TEXT.findall(printed):
        fields[name] += piece
    return any(start in _letters(joined) for joined in fields.values())


def _letters(text: str) -> str:
    return words(text).replace(" ", "")


def shows_all(printed: str, text: str) -> bool:
    """Its start, its end, and enough between them. Rendering may change a few words."""
    is_long_enough = len(words(printed)) >= 0.8 * len(words(text))
    return shows(printed, text) and shows(printed, end_of(text)) and is_long_enough


def adds(whole: str, part: str, pattern: re.Pattern[str]) -> bool:
    """Whether `whole` matches the pattern in words of its own, beside those of `part`."""
    if len(part) >= SHORT and part in whole:
        return bool(pattern.search(whole.replace(part, " ")))
    own = set(whole.split()) - set(part.split())
    return bool(pattern.search(" ".join(word for word in whole.split() if word in own)))


def own_words(whole: str, known: str) -> set[str]:
    """The words of `whole`, without digits, that are not from `known`, not even cut in two."""
    known = words(known)
    found = set(words(whole).split())  # Japanese has no space between a number and a word.
    return {word for word in found if (word.isalpha() or not word.isascii()) and word not in known}


def without_all_clear(printed: str) -> str:
    """`"error": null` and "0 warnings" have the word for a failure, and report none."""
    return _NOTHING_WRONG.sub("", _NOT_OK.sub(" failed ", printed))


def tells_of_failure(text: str) -> bool:
    return bool(FAILED.search(without_all_clear(text)))


def text_of(*messages: Message) -> str:
    """All that the messages say, with the arguments of their calls."""
    parts = []
    for message in messages:
        parts.append(message.content)
        if isinstance(message, AssistantMessage):
            parts += [call.arguments_text for call in message.tool_calls]
    return "\n".join(parts)


def quoted(text: str) -> str:
    line = " ".join(text[: KEY_CHARS * 10].split())
    return f"“{line}”" if len(line) <= KEY_CHARS else f"“{line[: KEY_CHARS - 1]}…”"
