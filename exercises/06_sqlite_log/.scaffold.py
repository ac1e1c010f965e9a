"""Exercise 06: a log in SQLite. README.md has the task."""

import json
import sqlite3
from pathlib import Path

from nanocore.log import Entry

SCHEMA = """
CREATE TABLE IF NOT EXISTS entries (
    id INTEGER PRIMARY KEY,
    time REAL NOT NULL,
    event TEXT NOT NULL,
    session TEXT,
    turn TEXT,
    fields TEXT NOT NULL,
    context TEXT NOT NULL
)
"""


class SqliteLogger:
    """A log destination that keeps each entry as a row of the table `entries`."""

    def __init__(self, path: Path) -> None:
        raise NotImplementedError

    def log_entry(self, entry: Entry) -> None:
        """Add one row."""
        raise NotImplementedError

    def close(self) -> None:
        """Let go of the file."""
        raise NotImplementedError


def tokens_by_session(path: Path) -> list[tuple[str | None, int, int]]:
    """Each session with its total and its estimated tokens, the largest total first."""
    raise NotImplementedError
