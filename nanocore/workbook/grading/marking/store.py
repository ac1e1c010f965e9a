"""What an assignment's folder remembers: the seed, everybody's work, every run and the marks.

So a batch resumes and repeats nothing, and a regrade reaches those who were graded earlier.
"""

import contextlib
import json
import secrets
import sqlite3
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from nanocore.errors import NanocoreError, require_version
from nanocore.workbook.course.checking.results import Result
from nanocore.workbook.grading.intake.answers import Chosen, Work
from nanocore.workbook.grading.intake.students import Student

VERSION = 2  # The first had only `settings` and `runs`.

# Names go in as JSON, because one from a file system need not be valid Unicode.
_SCHEMA = f"""
    PRAGMA synchronous = OFF;
    PRAGMA user_version = {VERSION};
    CREATE TABLE IF NOT EXISTS settings (name TEXT PRIMARY KEY, value TEXT);
    CREATE TABLE IF NOT EXISTS runs (key TEXT PRIMARY KEY, ending TEXT, result TEXT);
    CREATE TABLE IF NOT EXISTS works (
        id INTEGER PRIMARY KEY AUTOINCREMENT, who TEXT, source TEXT, student TEXT, work TEXT,
        UNIQUE (who, source));
    CREATE TABLE IF NOT EXISTS answers (
        work INTEGER, key TEXT, about TEXT, content BLOB, PRIMARY KEY (work, key));
    CREATE TABLE IF NOT EXISTS notes (who TEXT, kind TEXT, value TEXT, PRIMARY KEY (kind, who));
"""
_LATEST = "SELECT max(id) FROM works WHERE who = ?"


def new_seed() -> int:
    """Never 0, which is the seed that students practise on."""
    return 10**8 + secrets.randbelow(9 * 10**8)


class Store:
    def __init__(self, path: Path) -> None:
        try:
            self._db = sqlite3.connect(path, isolation_level=None)
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            require_version(version or VERSION, VERSION, path)  # A new file has 0.
            self._db.executescript(_SCHEMA)
        except sqlite3.Error as error:
            raise NanocoreError(
                f"{path} cannot be used: {error}. Delete it, and grade all the submissions again. "
                "The seed and the marks are also in results.json."
            ) from None

    def close(self) -> None:
        self._db.close()

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """Keep all that the block stores, or none of it."""
        self._db.execute("BEGIN")
        with self._db:
            yield

    def seed(self, given: int | None) -> int:
        """The given seed, or else the last one used, or else a new one."""
        if given is None:
            last = self._db.execute("SELECT value FROM settings WHERE name = 'seed'").fetchone()
            given = int(last[0]) if last else new_seed()
        self._db.execute("REPLACE INTO settings VALUES ('seed', ?)", [str(given)])
        return given

    def is_settled(self, key: str) -> bool:
        """Checks that could not run are tried again, since the machine may have been at fault."""
        query = "SELECT 1 FROM runs WHERE key = ? AND ending NOT IN ('broken', 'interrupted')"
        return self._db.execute(query, [key]).fetchone() is not None

    def get(self, key: str) -> Result | None:
        row = self._db.execute("SELECT result FROM runs WHERE key = ?", [key]).fetchone()
        return Result.from_json(json.loads(row[0])) if row else None

    def put(self, key: str, result: Result) -> None:
        row = [key, result.ending, json.dumps(result.to_json())]
        self._db.execute("REPLACE INTO runs VALUES (?, ?, ?)", row)

    def hand_in(self, student: Student, source: str, work: Work) -> bool:
        """Keep a student's work, and say whether it is the one that counts.

        New or changed work replaces what came before. Work that has been seen does not, so
        grading the first download again leaves an extension standing.
        """
        who, place, id = _who(student), json.dumps(source), None
        rows = self._db.execute("SELECT id, source FROM works WHERE who = ?", [who]).fetchall()
        for earlier, _ in [row for row in rows if row[1] == place] or rows:
            id = earlier if _is_same(self._work(earlier), work) else id
        stale = "SELECT id FROM works WHERE id = ? OR (who = ? AND source = ?)"
        self._db.execute(f"DELETE FROM answers WHERE work IN ({stale})", [id, who, place])
        about = json.dumps(asdict(student)), json.dumps(asdict(replace(work, answers={})))
        row = [id, who, place, *about]
        id = self._db.execute("REPLACE INTO works VALUES (?, ?, ?, ?, ?)", row).lastrowid
        for key, answer in work.answers.items():
            row = [id, key, json.dumps([answer.file, answer.rivals, answer.passed_over])]
            self._db.execute("INSERT INTO answers VALUES (?, ?, ?, ?)", [*row, answer.source])
        return bool(self._db.execute(_LATEST, [who]).fetchone()[0] == id)

    def forget(self, student: Student, source: str) -> None:
        where, row = "works WHERE who = ? AND source = ?", [_who(student), json.dumps(source)]
        self._db.execute(f"DELETE FROM answers WHERE work IN (SELECT id FROM {where})", row)
        self._db.execute(f"DELETE FROM {where}", row)

    def students(self) -> dict[Student, str]:
        """All who have handed in, each with the source of the work that counts."""
        rows = self._db.execute("SELECT max(id), student, source FROM works GROUP BY who")
        return {Student(**json.loads(student)): json.loads(source) for _, student, source in rows}

    def work(self, student: Student) -> Work:
        return self._work(self._db.execute(_LATEST, [_who(student)]).fetchone()[0])

    def answer(self, student: Student, key: str) -> Chosen | None:
        query = f"SELECT about, content FROM answers WHERE work = ({_LATEST}) AND key = ?"
        row = self._db.execute(query, [_who(student), key]).fetchone()
        return _chosen(*row) if row else None

    def _work(self, id: int) -> Work:
        (work,) = self._db.execute("SELECT work FROM works WHERE id = ?", [id]).fetchone()
        rows = self._db.execute("SELECT key, about, content FROM answers WHERE work = ?", [id])
        return Work(**json.loads(work) | {"answers": {key: _chosen(*row) for key, *row in rows}})

    def recall(self, kind: str) -> dict[Student, Any]:
        rows = self._db.execute("SELECT who, value FROM notes WHERE kind = ?", [kind])
        return {Student(*json.loads(who)): json.loads(value) for who, value in rows}

    def remember(self, kind: str, values: Mapping[Student, Any]) -> None:
        """Replace one kind of note about the students, such as their pages or their last marks."""
        self._db.execute("DELETE FROM notes WHERE kind = ?", [kind])
        rows = ((_who(student), kind, json.dumps(value)) for student, value in values.items())
        self._db.executemany("INSERT INTO notes VALUES (?, ?, ?)", rows)


def _who(student: Student) -> str:
    return json.dumps([student.name, student.id])


def _chosen(about: str, content: bytes) -> Chosen:
    file, rivals, passed_over = json.loads(about)
    return Chosen(file, content, tuple(rivals), tuple(passed_over))


def _is_same(one: Work, other: Work) -> bool:
    """They may differ in which answers were looked for."""
    both = one.answers.keys() & other.answers.keys()
    return (one.listing, one.refusal) == (other.listing, other.refusal) and all(
        one.answers[key] == other.answers[key] for key in both
    )
