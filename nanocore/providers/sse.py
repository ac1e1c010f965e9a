"""Cuts a stream of bytes into server-sent events, wherever the network happened to split it."""

from collections.abc import Iterator


class EventSplitter:
    """Feed it bytes as they come. An event that the stream leaves unfinished never comes out."""

    def __init__(self) -> None:
        self._line = bytearray()
        self._after_cr = False
        self._data: list[str] = []

    def feed(self, chunk: bytes) -> list[str]:
        """Return the data of each event that this chunk completes."""
        events = []
        for line in self._whole_lines(chunk):
            name, _, value = line.partition(":")  # A keep-alive is a line with no name.
            if name in ("data", "error"):  # llama.cpp has used the second for a failure.
                self._data.append(value.removeprefix(" "))
            elif not line and self._data:
                events.append("\n".join(self._data))
                self._data = []
        return events

    def _whole_lines(self, chunk: bytes) -> Iterator[str]:
        """Cut the bytes, not the text: that would also be cut at U+2028, inside the JSON."""
        for piece in chunk.splitlines(keepends=True):
            if not (self._after_cr and piece == b"\n"):  # A CRLF that came in two halves is one.
                self._line += piece
            self._after_cr = piece.endswith(b"\r")
            if self._line.endswith((b"\r", b"\n")):
                yield self._line.decode(errors="replace").removeprefix("\ufeff").rstrip("\r\n")
                self._line.clear()
