"""The log as a story for people, told through loguru."""

from typing import TextIO

from loguru import logger

from nanocore.log.entry import Entry
from nanocore.security.terminal import printable

FORMAT = "<green>{time:HH:mm:ss.SSS}</green> <level>{level: <7}</level> {message}"


class NarrativeLogger:
    """Tells the entries written by `info`, `warn` and `error`, and passes over the rest."""

    def log_entry(self, entry: Entry) -> None:
        match entry.fields:
            case {"level": "info" | "warning" | "error" as level, "message": str(message)}:
                logger.log(level.upper(), printable(message))

    def close(self) -> None:
        pass


def narrate_to(stream: TextIO, format: str = FORMAT) -> NarrativeLogger:
    """Make `stream` loguru's only sink, and return the destination that feeds it."""
    logger.remove()
    # `diagnose` would print the variables in a traceback, and one of them may hold a key.
    logger.add(stream, format=format, diagnose=False)
    return NarrativeLogger()
