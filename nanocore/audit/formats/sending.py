"""An answer as bytes: tidy, or with the quirks and faults of a real connection."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, zip_longest
from typing import NamedTuple, TypeVar

from nanocore.messages import Json

T = TypeVar("T")

PING_SECONDS = 5
STREAM = {"content-type": "text/event-stream"}
WHOLE = {"content-type": "application/json"}
_ENDING = re.compile(rb'"(finish_reason|stop_reason|status)": ')
_BETWEEN_WORDS = re.compile(r"(?<=\w) (?=\w)")
_SPLIT_AFTER = re.compile(rb"[\xc2-\xf4]|\n(?=\n)")  # A character's first byte, or an event's.


@dataclass(frozen=True)
class HttpResponse:
    status: int
    headers: dict[str, str] = field(default_factory=dict)
    chunks: Sequence[bytes] = ()
    dropped: bool = False  # The connection breaks before even the status arrives.
    breaks: bool = False  # It breaks after the chunks.
    stalls: bool = False  # Nothing follows the chunks. Call `left` when the client gives up.
    ping: bytes = b""  # During that stall, it is sent every PING_SECONDS.
    left: Callable[[], None] = lambda: None

    @property
    def body(self) -> bytes:
        return b"".join(self.chunks)


class Event(NamedTuple):
    """One event of a stream."""

    data: Json | bytes  # Bytes are sent as they are.
    text: str = ""  # What it adds to the reply's text.
    closes: bool = False  # It tells the client that the reply, or a call, is complete.


COMMENT = Event(b": keep-alive\n\n")


def as_json(status: int, data: Json) -> HttpResponse:
    return HttpResponse(status, dict(WHOLE), [json.dumps(data).encode()])


def as_stream(events: Iterable[Event], quirks: frozenset[str]) -> list[Event]:
    """Each event with its bytes as its data."""

    def encode(data: Json) -> bytes:
        name = f"event: {data['type']}\n".encode() if "type" in data else b""
        return name + b"data: " + _encode(data, quirks) + b"\n\n"

    return [e if isinstance(e.data, bytes) else e._replace(data=encode(e.data)) for e in events]


def as_body(data: Json, quirks: frozenset[str]) -> list[Event]:
    """A body that is not streamed, in two parts, of which the second says how the reply ended."""
    body = _encode(data, quirks)
    at = ending.start() if (ending := _ENDING.search(body)) else 0
    waiting = b"\n\n" if "comments" in quirks else b""  # Some servers keep a connection so.
    return [Event(waiting + body[:at]), Event(body[at:], closes=True)]


def cut(events: list[Event], share: float, between_events: bool = False) -> list[Event]:
    """The first bytes, as a share of those that come before anything is said to be complete."""
    events = events[: next((n for n, event in enumerate(events) if event.closes), None)]
    room, kept = int(share * sum(len(event.data) for event in events)), []
    for event in events:
        assert isinstance(event.data, bytes)
        if len(event.data) <= room:
            kept.append(event)
        elif room > 0 and not between_events:
            kept.append(Event(event.data[:room]))
        room -= len(event.data)
    return kept


def chunks_of(events: list[Event], quirks: frozenset[str]) -> list[bytes]:
    chunks = [event.data for event in events if isinstance(event.data, bytes)]
    return [piece for chunk in chunks for piece in _split(chunk)] if "split" in quirks else chunks


def halves(text: str) -> list[str]:
    """Arguments are streamed in pieces, which a client has to join. A space may lie at the cut."""
    at = space.start() if (space := _BETWEEN_WORDS.search(text)) else len(text) // 2
    return [text[:at], text[at:]]


def text_blocks(text: str, quirks: frozenset[str]) -> list[str]:
    """Anthropic gives a text with citations as several blocks."""
    return [*filter(str.strip, halves(text))] if "blocks" in quirks and " " in text else [text]


def in_order(calls: Sequence[Iterable[T]], quirks: frozenset[str]) -> list[T]:
    """The events of several calls: one call after another, or an event of each in turn."""
    rows = zip_longest(*calls) if "interleaved" in quirks else calls
    return [event for row in rows for event in row if event is not None]


def _encode(data: Json, quirks: frozenset[str]) -> bytes:
    if "split" not in quirks:
        return json.dumps(data).encode()
    # Only raw UTF-8 can be split inside a character. What some take for a line's end is escaped.
    text = json.dumps(data, ensure_ascii=False)
    return re.sub("[\x85\u2028\u2029\ud800-\udfff]", lambda c: f"\\u{ord(c[0]):04x}", text).encode()


def _split(chunk: bytes) -> list[bytes]:
    places = {0, len(chunk) // 2, len(chunk), *(one.end() for one in _SPLIT_AFTER.finditer(chunk))}
    return [chunk[start:stop] for start, stop in pairwise(sorted(places))]
