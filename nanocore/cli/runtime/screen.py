"""Shows a turn in a terminal. The model's text goes to stdout and everything else to stderr."""

import sys
from typing import TextIO

from nanocore.bus import events
from nanocore.security.terminal import printable

ARGUMENT_CHARS = 120


class Screen:
    def __init__(self) -> None:
        self._open_line: TextIO | None = None  # The stream whose last line is unfinished.

    async def on_progress(self, progress: events.Progress) -> None:
        match progress:
            case events.TextDelta(text):
                self.write(text, sys.stdout)
            case events.ReasoningDelta(text):
                self.write(text, sys.stderr)
            case events.StreamEnded():
                self.end_line()
            case events.ToolStarted(call):
                self.note(f"[tool] {call.name} {call.arguments_text[:ARGUMENT_CHARS]}")
            case events.ToolFinished(call, ok=False):
                self.note(f"[tool] {call.name} failed")
            case events.RetryWait(seconds, reason):
                self.note(f"[retry in {seconds:g}s] {reason}")

    def write(self, text: str, stream: TextIO) -> None:
        if stream is not self._open_line:
            self.end_line()
        print(printable(text), end="", file=stream, flush=True)
        self._open_line = stream

    def end_line(self) -> None:
        if self._open_line:
            print(file=self._open_line, flush=True)
            self._open_line = None

    def note(self, line: str) -> None:
        self.end_line()
        print(printable(line), file=sys.stderr)
