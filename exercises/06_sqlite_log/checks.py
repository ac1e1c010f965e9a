import copy
import json
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

from nanocore import ToolCall, Usage, log
from nanocore.workbook import lab, logs
from nanocore.workbook.course.kit import cases, expect, forbid, points, require, situation

WORDS = ["heron", "maple", "quartz", "lantern", "harbour", "thistle", "comet", "walnut"]
COLUMNS = ["time", "event", "session", "turn", "fields", "context"]
SESSION, TURN = "nanocore.session.key", "nanocore.turn.id"
STATEMENTS = {"execute", "executemany", "executescript", "commit", "__exit__"}
SHARED = (
    "Two threads use one connection at the same time. They share its transaction, so now and then "
    "one of them fails and loses its entry. Keep them apart, or give each its own connection."
)


class Watched:
    """The runtime passes over a destination's exception. This keeps it, and what was logged."""

    def __init__(self, logger):
        self.logger, self.entries, self.slips = logger, [], []

    def log_entry(self, entry):
        self.entries.append(before := copy.deepcopy(entry))
        try:
            self.logger.log_entry(entry)
            expect(entry.fields, before.fields, "the entry's own fields after log_entry")
        except BaseException as slip:
            self.slips.append(slip)

    def rows(self):
        """The rows that there should be by now."""
        if self.slips:
            raise self.slips[0]
        return [row_of(entry) for entry in self.entries]


def row_of(entry):
    values = entry.time, entry.event, entry.scope(SESSION), entry.scope(TURN)
    return dict(zip(COLUMNS, (*values, entry.fields, entry.context), strict=True))


def read(path):
    require(path.exists(), "There is no file at the path.")
    with closing(sqlite3.connect(path, timeout=0.2)) as db:
        try:
            found = db.execute(f"SELECT {', '.join(COLUMNS)} FROM entries ORDER BY id").fetchall()
        except sqlite3.Error as error:
            require(False, f"Another connection cannot read the table: {error}.")
    rows = [dict(zip(COLUMNS, values, strict=True)) for values in found]
    for row in rows:
        for column in ("fields", "context"):
            try:
                row[column] = json.loads(row[column])
            except (TypeError, ValueError):
                require(False, f"The column `{column}` holds {row[column]!r:.200}, not JSON.")
    return rows


def log_some(watched, rng, count):
    with log.with_logger(watched):
        for _ in range(count):
            log.log(f"shop.{rng.choice(WORDS)}", pence=rng.randint(1, 999))
    watched.rows()


@points(3)
def test_each_entry_becomes_a_row(answer, rng, tmp_path):
    """Each entry is one row, in order, with its session and turn or NULL, and is left unchanged."""
    key, path = f"lab:{rng.choice(WORDS)}", tmp_path / "log.db"
    situation(
        f"Session {key} has a turn with a tool call, inside a scope of the caller's own. "
        "Then the model is switched, outside any scope, and the logger is closed."
    )

    async def call(agent):
        with log.with_context("shop.order", rng.randint(1, 99)):
            await agent.process_direct("Look it up.", key)

    scenario = lab.Scenario(
        tools=[lab.ScriptedTool("lookup", rng.choice(WORDS))],
        model=[lab.Reply(tool_calls=[ToolCall("c1", "lookup", {"n": [1]})], seconds=0.25), "Done."],
        steps=[lab.Do(call), lab.SwitchModel("model-b")],
    )
    with closing(answer.SqliteLogger(path)) as logger:
        lab.run(scenario, logger=(watched := Watched(logger)))
        rows = watched.rows()
    found = read(path)
    expect(found, rows, "the rows")
    expect([row["time"] % 60 for row in found], [row["time"] % 60 for row in rows], "the seconds")


@points(2)
@cases("it's", 'a=b="c"', "'); DROP TABLE entries; --", "naïve 日本語 100% ?")
def test_text_stays_text(answer, rng, tmp_path, case):
    """Quotes, `=`, SQL and any language come back from a key or a field as they went in."""
    key, path = f"{rng.choice(WORDS)}:{case}", tmp_path / "log.db"
    situation(f"The session key is {key!r}, and a field holds the same text.")
    with closing(answer.SqliteLogger(path)) as logger:
        with log.with_logger(watched := Watched(logger)), log.with_context(SESSION, key):
            log.log("shop.noted", note=key, more={"tags": [case, None, True]})
        rows = watched.rows()
    expect(read(path), rows, "the rows")


@points(2)
def test_a_crash_loses_nothing(answer, rng, tmp_path):
    """A row can be read as soon as log_entry returns, and a new logger adds to the file."""
    path = tmp_path / "log.db"
    situation("A logger has been given some entries, and has not been closed.")
    with closing(answer.SqliteLogger(path)) as first:
        log_some(before := Watched(first), rng, rng.choice([1, 3]))
        expect(read(path), before.rows(), "the rows that another connection sees")
        situation("One logger was never closed. A second has been given entries for the same file.")
        with closing(answer.SqliteLogger(path)) as second:
            log_some(after := Watched(second), rng, 2)
            expect(read(path), before.rows() + after.rows(), "the rows")


def log_and_watch(logger, entry, before_statement):
    """Log an entry, and call the function with the connection before each statement on one."""

    def watch(frame, event, function):
        if event == "c_call" and function.__name__ in STATEMENTS:
            owner = function.__self__
            if isinstance(owner, sqlite3.Connection | sqlite3.Cursor):
                before_statement(getattr(owner, "connection", owner))

    sys.setprofile(watch)
    try:
        logger.log_entry(entry)
    finally:
        sys.setprofile(None)


def log_at_once(logger, threads, first, others):
    """One thread is held before each of its statements, and meanwhile another logs an entry."""
    held, started = [], []

    def refuse_if_held(connection):
        require(connection not in held, SHARED)

    def hold(connection):
        if others:
            held.append(connection)
            started.append(threads.submit(log_and_watch, logger, others.pop(), refuse_if_held))
            # Many short waits, so that it gets to run even on a busy machine. If it has still not
            # finished, it is waiting for this thread, as it should.
            any(wait(started[-1:], timeout=0.002).done for _ in range(40))
            held.clear()

    threads.submit(log_and_watch, logger, first, hold).result()
    for each in started:
        each.result()
    list(threads.map(logger.log_entry, others))


@points(2)
def test_any_thread_may_log(answer, rng, tmp_path):
    """Entries that several threads log at once are all kept."""
    lab.needs("a thread")
    path, numbers = tmp_path / "log.db", sorted(rng.sample(range(1000), 6))
    situation(
        "The logger is made in one thread, and others log six entries. "
        "One of them is paused inside log_entry while another logs."
    )
    entries = [log.Entry(1.5, "shop.counted", {"number": number}) for number in numbers]
    with closing(answer.SqliteLogger(path)) as logger, ThreadPoolExecutor(6) as threads:
        log_at_once(logger, threads, entries[0], entries[1:])
    found = sorted(read(path), key=lambda row: row["fields"]["number"])
    expect(found, [row_of(entry) for entry in entries], "the rows, sorted by their number")


@points(1)
def test_close_lets_go_of_the_file(answer, rng, tmp_path, monkeypatch):
    """After close(), no connection that the logger opened is still open."""
    situation("A logger is given one entry, and is closed.")
    path, opened, connect = tmp_path / "log.db", [], sqlite3.connect

    def noting(*arguments, **options):
        opened.append(connect(*arguments, **options))
        return opened[-1]

    monkeypatch.setattr(sqlite3, "connect", noting)
    for name in [name for name, value in vars(answer).items() if value is connect]:
        monkeypatch.setattr(answer, name, noting)  # After `from sqlite3 import connect`.
    with closing(answer.SqliteLogger(path)) as logger:
        log_some(watched := Watched(logger), rng, 1)
    for connection in opened:
        try:
            connection.cursor()
        except sqlite3.ProgrammingError:
            continue
        connection.close()
        require(
            False, "A connection is still open. `with connection:` commits, and does not close."
        )
    expect(read(path), watched.rows(), "the rows")


def any_spending(rng):
    """Events, each with its session, total and estimate. Two sessions have equal totals."""
    keys = [f"lab:{word}" for word in rng.sample(WORDS, 5)]
    spent = [("nanocore.usage", key, 5000, 0) for key in keys[:2]]
    for key in [None, *rng.choices(keys[2:4], k=rng.randint(3, 5))]:
        total = rng.randint(10, 3000)
        spent.append(("nanocore.usage", key, total, rng.choice([0, total])))
    for event, key in (("shop.usage", keys[0]), ("nanocore.usage.x", keys[4])):
        spent.append((event, key, rng.randint(10, 99), 0))
    return rng.sample(spent, len(spent))


ONE_SESSION = [("nanocore.usage", "lab:a", n, n % 100) for n in (300, 50)]
ALL_EQUAL = [("nanocore.usage", key, 70, 0) for key in ("lab:b", None, "lab:a")]


@points(3)
@cases(ONE_SESSION, [], ALL_EQUAL, seeded=1, make=any_spending)
def test_tokens_are_added_up_by_session(answer, tmp_path, case):
    """tokens_by_session adds up nanocore.usage for each session, the largest total first."""
    lines = "".join("\n  {:18}{!s:13} total {:4}, estimated {}".format(*each) for each in case)
    situation(f"The table has {len(case)} rows.{lines}")
    path, view = tmp_path / "log.db", log.ViewLogger()
    for event, key, total, estimated in case:
        fields = {"model": "model-a", **Usage(total - 5, 5, 0, estimated).to_dict()}
        view.log_entry(log.Entry(1.5, event, fields, (f"{SESSION}={key}",) if key else ()))
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("PRAGMA synchronous = OFF")
        db.execute(f"CREATE TABLE entries (id INTEGER PRIMARY KEY, {', '.join(COLUMNS)})")
        for *values, fields, context in (row_of(entry).values() for entry in view.entries):
            row = (None, *values, json.dumps(fields), json.dumps(context))
            db.execute("INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?)", row)
    usage = [entry for entry in view.entries if entry.event == "nanocore.usage"]
    sums = logs.totals(usage, "total_tokens", "estimated_tokens", by="session")
    rows = sorted(((k, *v.values()) for k, v in sums.items()), key=lambda r: (-r[1], r[0] or ""))
    with forbid(logs, because="the query is yours to write"):
        found = answer.tokens_by_session(path)
    expect(found, rows, "the totals")
