"""The seed and every finished run, kept so that a batch resumes and repeats nothing."""

import json
import secrets
import sqlite3
from pathlib import Path

from nanocore.errors import NanocoreError
from nanocore.workbook.course.checking.results import Result

VERSION = 1

_SCHEMA = f"""
    PRAGMA synchronous = OFF;
    PRAGMA user_version = {VERSION};
    CREATE TABLE IF NOT EXISTS settings (name TEXT PRIMARY KEY, value TEXT);
    CREATE TABLE IF NOT EXISTS runs (key TEXT PRIMARY KEY, ending TEXT, result TEXT);
"""


def new_seed() -> int:
    """Never 0, which is the seed that students practise on."""
    return 10**8 + secrets.randbelow(9 * 10**8)


class Store:
    def __init__(self, path: Path) -> None:
        try:
            self._db = sqlite3.connect(path, isolation_level=None)
            if self._db.execute("PRAGMA user_version").fetchone()[0] > VERSION:
                raise NanocoreError(f"{path} is from a newer nanocore. Upgrade to use it.")
            self._db.executescript(_SCHEMA)
        except sqlite3.Error as error:
            raise NanocoreError(
                f"{path} cannot be used: {error}. Delete it to grade afresh, and pass the seed "
                "in results.json to --seed to get the same marks."
            ) from None

    def close(self) -> None:
        self._db.close()

    def seed(self, given: int | None) -> int:
        """The given seed, or else the last one used, or else a new one."""
        if given is None:
            last = self._db.execute("SELECT value FROM settings WHERE name = 'seed'").fetchone()
            given = int(last[0]) if last else new_seed()
        self._db.execute("REPLACE INTO settings VALUES ('seed', ?)", [str(given)])
        return given

    def is_settled(self, key: str) -> bool:
        """Checks that could not run are tried again, since the machine may have been at fault."""
        query = "SELECT 1 FROM runs WHERE key = ? AND ending != 'broken'"
        return self._db.execute(query, [key]).fetchone() is not None

    def get(self, key: str) -> Result | None:
        row = self._db.execute("SELECT result FROM runs WHERE key = ?", [key]).fetchone()
        return Result.from_json(json.loads(row[0])) if row else None

    def put(self, key: str, result: Result) -> None:
        row = [key, result.ending, json.dumps(result.to_json())]
        self._db.execute("REPLACE INTO runs VALUES (?, ?, ?)", row)
