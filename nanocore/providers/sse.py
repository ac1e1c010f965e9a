"""Cuts a stream of bytes into server-sent events, wherever the network happened to split it."""

import codecs
import io


class EventSplitter:
    """Feed it bytes as they come. An event that the stream leaves unfinished never comes out."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8-sig")("replace")
        self._after_cr = False
        self._line = io.StringIO()
        self._data: list[str] = []

    def feed(self, chunk: bytes) -> list[str]:
        """Return the data of each event that this chunk completes."""
        events = []
        for line in self._whole_lines(self._decoder.decode(chunk)):
            name, _, value = line.partition(":")  # A keep-alive is a line with no name.
            if name in ("data", "error"):  # llama.cpp has used the second for a failure.
                self._data.append(value.removeprefix(" "))
            elif not line and self._data:
                events.append("\n".join(self._data))
                self._data = []
        return events

    def _whole_lines(self, text: str) -> list[str]:
        """Only CR and LF end a line. `splitlines` would also cut at U+2028, inside the JSON."""
        if not text:
            return []
        rest = text.removeprefix("\n") if self._after_cr else text  # A CRLF came in two halves.
        self._after_cr = text.endswith("\r")
        *lines, unfinished = rest.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        if lines:
            lines[0] = self._line.getvalue() + lines[0]
            self._line = io.StringIO()
        self._line.write(unfinished)
        return lines
