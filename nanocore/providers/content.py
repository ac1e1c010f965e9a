"""Tells a reply's text from its reasoning, wherever the server put each."""

from collections.abc import Iterator

from nanocore.providers.base import Delta, Kind
from nanocore.providers.failures import not_understood

TAGS = {"<think>": "</think>", "<thinking>": "</thinking>", "<thought>": "</thought>"}


def read_content(content: object, kind: Kind = "text") -> Iterator[Delta]:
    """Content is a string or a list of parts. To skip an unknown part would shorten the reply."""
    match content:
        case None | {"type": "reference"}:
            pass
        case str(text) | {"type": "text" | "output_text" | "summary_text", "text": str(text)}:
            yield Delta(kind, text)
        case {"type": "refusal", "refusal": inner}:
            yield from read_content(inner)
        case {"type": "thinking", "thinking": inner} | {"type": "reasoning", "summary": inner}:
            yield from read_content(inner, "reasoning")
        case list(parts):
            for part in parts:
                yield from read_content(part, kind)
        case _:
            raise not_understood("content", content)


class TagSplitter:
    """Takes `<think>...</think>` off the start of a reply. Later on, a tag is only text."""

    def __init__(self) -> None:
        self._held = ""  # It may yet turn out to be a tag.
        self._closing = ""  # The tag that will end the reasoning, while we are in it.
        self._thought = self._answering = False

    def feed(self, piece: str) -> list[Delta]:
        text, self._held = self._held + piece, ""
        if self._answering:
            return [Delta("text", text)]
        if self._closing:
            return self._reason(text)
        start = text.lstrip()
        for opening, closing in TAGS.items():
            if start.startswith(opening):
                self._closing, self._thought = closing, True
                return self._reason(start.removeprefix(opening))
            if opening.startswith(start):
                self._held = text
                return []
        self._answering = True
        return [Delta("text", start if self._thought else text)]

    def finish(self) -> list[Delta]:
        return [Delta("reasoning" if self._closing else "text", self._held)]

    def _reason(self, text: str) -> list[Delta]:
        reasoning, closed, rest = text.partition(self._closing)
        if closed:
            self._closing = ""
            return [Delta("reasoning", reasoning), *self.feed(rest)]
        if "<" in text and self._closing.startswith(tail := text[text.rindex("<") :]):
            self._held = tail
        return [Delta("reasoning", text.removesuffix(self._held))]
