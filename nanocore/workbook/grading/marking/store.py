"""What an assignment's folder remembers: the seed, everybody's work, every run and the marks.

So a batch resumes and repeats nothing, and a regrade reaches those who were graded earlier.
"""

import contextlib
import json
import secrets
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import filelock

from nanocore.errors import NanocoreError, require_version
from nanocore.workbook.course.checking.results import Result
from nanocore.workbook.grading.intake.answers import Chosen, Work
from nanocore.workbook.grading.intake.students import Student

VERSION = 3  # 1 had only `settings` and `runs`. 2 had `works`: one for each student and source.

# Names go in as JSON, because one from a file system need not be valid Unicode.
_SCHEMA = f"""
    PRAGMA synchronous = OFF;
    PRAGMA user_version = {VERSION};
    CREATE TABLE IF NOT EXISTS settings (name TEXT PRIMARY KEY, value TEXT);
    CREATE TABLE IF NOT EXISTS runs (key TEXT PRIMARY KEY, ending TEXT, result TEXT);
    CREATE TABLE IF NOT EXISTS versions (id INTEGER PRIMARY KEY, work TEXT);
    CREATE TABLE IF NOT EXISTS answers (
        work INTEGER, key TEXT, about TEXT, content BLOB, PRIMARY KEY (work, key));
    CREATE TABLE IF NOT EXISTS notes (who TEXT, kind TEXT, value TEXT, PRIMARY KEY (kind, who));
"""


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

    def setting(self, name: str, default: Any = None) -> Any:
        row = self._db.execute("SELECT value FROM settings WHERE name = ?", [name]).fetchone()
        return json.loads(row[0]) if row else default

    def set(self, name: str, value: object) -> None:
        self._db.execute("REPLACE INTO settings VALUES (?, ?)", [name, json.dumps(value)])

    def seed(self, given: int | None) -> int:
        """The given seed, or else the last one used, or else a new one."""
        seed: int = self.setting("seed", new_seed()) if given is None else given
        self.set("seed", seed)
        return seed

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

    def put_work(self, work: Work, id: int | None = None) -> int:
        """Add a version of somebody's work, or write one again. Returns its id."""
        about = json.dumps(asdict(replace(work, answers={})))
        id = self._db.execute("REPLACE INTO versions VALUES (?, ?)", [id, about]).lastrowid
        for key, answer in work.answers.items():
            others = {each.file: each.source.decode("latin-1") for each in answer.others}
            row = [id, key, json.dumps([answer.file, answer.rivals, answer.passed_over, others])]
            self._db.execute("REPLACE INTO answers VALUES (?, ?, ?, ?)", [*row, answer.source])
        return id or 0

    def work(self, id: int, only: str | None = None) -> Work:
        """With all its answers, or only one. 0 stands for no work at all."""
        row = self._db.execute("SELECT work FROM versions WHERE id = ?", [id]).fetchone()
        query = "SELECT key, about, content FROM answers WHERE work = ? AND key = ifnull(?, key)"
        answers = {key: _chosen(*rest) for key, *rest in self._db.execute(query, [id, only])}
        return Work(**json.loads(row[0]) | {"answers": answers}) if row else Work()

    def upgrade(self) -> list[tuple[int, Student, str]]:
        """Take over the works of format 2. Returns the id, student and source of each, in order."""
        run = self._db.execute
        if not run("SELECT 1 FROM sqlite_master WHERE name = 'works'").fetchone():
            return []
        rows = run("SELECT id, student, source FROM works ORDER BY id").fetchall()
        run("INSERT INTO versions SELECT id, json_remove(work, '$.listing') FROM works")
        run("DROP TABLE works")
        return [(id, Student(**json.loads(who)), json.loads(at)) for id, who, at in rows]

    def recall(self, kind: str, students: Iterable[Student] = ()) -> dict[Student, Any]:
        """Format 2 did not note who is a team's member, so that is taken from `students`."""
        known = {(each.name, each.id): each for each in students}
        rows = self._db.execute("SELECT who, value FROM notes WHERE kind = ?", [kind])
        found = {}
        for who, value in rows:
            name, id, *is_member = json.loads(who)
            student = Student(name, id, is_member=any(is_member))
            found[student if is_member else known.get((name, id), student)] = json.loads(value)
        return found

    def remember(self, kind: str, values: Mapping[Student, Any]) -> None:
        """Replace one kind of note about the students, such as their pages or their last marks."""
        self._db.execute("DELETE FROM notes WHERE kind = ?", [kind])
        for student, value in values.items():
            who = json.dumps([student.name, student.id, student.is_member])
            self._db.execute("INSERT INTO notes VALUES (?, ?, ?)", [who, kind, json.dumps(value)])


@contextlib.contextmanager
def opened(out: Path) -> Iterator[Store]:
    """A folder's store, for one run at a time."""
    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(out / ".lock").acquire(timeout=0)
    except filelock.Timeout:
        raise NanocoreError(f"Another `nanocore grade` is using {out}. Wait for it.") from None
    with lock, contextlib.closing(Store(out / "runs.sqlite")) as store:
        yield store


def _chosen(about: str, content: bytes) -> Chosen:
    file, rivals, passed_over, *rest = json.loads(about)
    others = (Chosen(name, text.encode("latin-1")) for name, text in dict(*rest).items())
    return Chosen(file, content, tuple(rivals), tuple(passed_over), tuple(others))
