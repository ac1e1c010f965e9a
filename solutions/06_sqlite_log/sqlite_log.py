"""Exercise 06: a log in SQLite."""

import json
import sqlite3
import threading
from contextlib import closing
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
INSERT = """
INSERT INTO entries (time, event, session, turn, fields, context) VALUES (?, ?, ?, ?, ?, ?)
"""
TOKENS = """
SELECT session,
       SUM(json_extract(fields, '$.total_tokens')) AS total,
       SUM(json_extract(fields, '$.estimated_tokens'))
FROM entries
WHERE event = 'nanocore.usage'
GROUP BY session
ORDER BY total DESC, session
"""


class SqliteLogger:
    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path, check_same_thread=False)
        self._lock = threading.Lock()  # Threads share the connection, and so its transaction.
        self._db.execute(SCHEMA)

    def log_entry(self, entry: Entry) -> None:
        scopes = entry.scope("nanocore.session.key"), entry.scope("nanocore.turn.id")
        fields, context = json.dumps(entry.fields), json.dumps(entry.context)
        with self._lock, self._db:  # Leaving the connection's block commits.
            self._db.execute(INSERT, (entry.time, entry.event, *scopes, fields, context))

    def close(self) -> None:
        with self._lock:
            self._db.close()


def tokens_by_session(path: Path) -> list[tuple[str | None, int, int]]:
    with closing(sqlite3.connect(path)) as db:
        return db.execute(TOKENS).fetchall()
