import json
import sqlite3


def run(path, sql, values=()):
    connection = sqlite3.connect(path, isolation_level=None)
    try:
        return list(connection.execute(sql, values))
    finally:
        connection.close()


class SqliteLogger:
    def __init__(self, path):
        self.path = path
        columns = "id integer primary key, time, event, session, turn, fields, context"
        run(path, f"create table if not exists entries ({columns})")

    def log_entry(self, entry):
        scopes = dict(scope.split("=", 1) for scope in entry.context)
        row = [entry.time, entry.event]
        row += [scopes.get(f"nanocore.{name}") for name in ("session.key", "turn.id")]
        row += [json.dumps(part, ensure_ascii=False) for part in (entry.fields, entry.context)]
        run(self.path, "insert into entries values (null, ?, ?, ?, ?, ?, ?)", row)

    def close(self):
        pass


def tokens_by_session(path):
    sums = {}
    for event, session, text in run(path, "select event, session, fields from entries"):
        if event == "nanocore.usage":
            row, fields = sums.setdefault(session, [session, 0, 0]), json.loads(text)
            row[1] += fields["total_tokens"]
            row[2] += fields["estimated_tokens"]
    return sorted(sums.values(), key=lambda row: (-row[1], row[0] or ""))
