import json
import threading
from contextlib import closing
from types import SimpleNamespace

from nanocore import log
from nanocore.agent.loop import AgentLoop
from nanocore.log import Entry, JsonlLogger, TeeLogger, ViewLogger
from nanocore.providers.fake import FakeProvider
from nanocore.security.secrets import keep_secret

KEY = "sk-destinations-0123456789"


class Broken:
    def log_entry(self, entry):
        raise OSError(f"disk full for {KEY}")

    def close(self):
        raise OSError("still full")


def test_a_line_has_exactly_four_keys_and_is_on_disk_at_once(tmp_path):
    path, clock = tmp_path / "new" / "log.jsonl", SimpleNamespace(now=lambda: 86400.25)
    with closing(JsonlLogger(path)) as file, log.with_logger(file, clock), log.with_context("a", 1):
        log.log("app.said", text="é\n")
        assert path.read_text(encoding="utf-8") == (
            '{"time":"1970-01-02T00:00:00.250000Z","event":"app.said",'
            '"fields":{"text":"é\\n"},"context":["a=1"]}\n'
        )


def test_half_an_emoji_is_spelt_out_in_a_name_a_value_or_a_scope(tmp_path):
    file = JsonlLogger(tmp_path / "log")
    with closing(file), log.with_logger(file), log.with_context("a", "\ud83d"):
        log.log_fields("app.said", {"\ud83d": ["é\ud83d"]})
    line = json.loads(file.path.read_bytes())
    assert (line["fields"], line["context"]) == ({"\\ud83d": ["é\\ud83d"]}, ["a=\\ud83d"])


def test_writers_append_and_a_line_left_open_by_a_crash_costs_only_itself(tmp_path):
    path = tmp_path / "log.jsonl"
    path.write_bytes(b'{"time": "20')
    with closing(JsonlLogger(path)) as one, closing(JsonlLogger(path)) as two:
        for logger, event in [(one, "a"), (two, "b"), (one, "c")]:
            logger.log_entry(Entry(0, event, {}))
    torn, *lines = path.read_bytes().splitlines()
    assert torn == b'{"time": "20'
    assert [json.loads(line)["event"] for line in lines] == ["a", "b", "c"]


def test_a_view_keeps_the_newest_entries_and_counts_them_all():
    view = ViewLogger(2)
    for event in "abc":
        view.log_entry(Entry(0, event, {}))
    assert ([entry.event for entry in view.entries], view.total) == (["b", "c"], 3)


def test_a_snapshot_agrees_with_itself_while_another_thread_writes():
    view = ViewLogger(5)
    view.log_entry(Entry(1, "e", {}))
    entries = (Entry(number, "e", {}) for number in range(2, 20_001))
    writer = threading.Thread(target=lambda: list(map(view.log_entry, entries)))
    writer.start()
    while True:
        newest, total = view.snapshot()
        assert newest[-1].time == total
        if not writer.is_alive():
            break
    assert view.total == 20_000


def test_a_tee_feeds_and_closes_the_destinations_after_a_broken_one():
    calls = []
    sound = SimpleNamespace(log_entry=calls.append, close=lambda: calls.append("closed"))
    with closing(TeeLogger(Broken(), log.discard, sound)) as tee:
        tee.log_entry(entry := Entry(0, "e", {}))
    assert calls == [entry, "closed"]


async def test_a_failing_destination_is_reported_once_and_fails_no_turn(tmp_path, capsys):
    keep_secret(KEY)
    reply = await AgentLoop(FakeProvider(["Hi"]), tmp_path, logger=Broken()).process_direct("Hello")
    assert reply.content == "Hi"
    assert capsys.readouterr().err == (
        "nanocore: the log destination Broken failed: OSError('disk full for [redacted]')\n"
    )


def test_a_secret_reaches_no_destination_wherever_it_is_put():
    keep_secret(KEY)
    with log.with_logger(view := ViewLogger()), log.with_context("user", KEY):
        log.info("e", f"Using {KEY}", nested=[{KEY: KEY}], error=ValueError(KEY), **{KEY: 1})
    assert KEY not in repr(view.entries)
    assert repr(view.entries).count("[redacted]") == 6
