import pytest

from nanocore.workbook.logs import select
from nanocore.workbook.logs.follow import FileFollower
from tests.workbook.logs.samples import append, line


@pytest.fixture
def path(tmp_path):
    (tmp_path / "log.jsonl").write_bytes(line("a"))
    return tmp_path / "log.jsonl"


def events(news):
    return [entry["event"] for entry in news["entries"]]


def test_a_file_that_grows_byte_by_byte_gives_each_entry_once(path):
    follower = FileFollower(path)
    run = follower.news()["run"]
    for byte in line("é") + b"torn\rup\n" + line("c").replace(b"\n", b"\r\n"):
        append(path, bytes([byte]))
        news = follower.news()
    assert (events(news), news["damaged"], news["run"]) == (["a", "é", "c"], 2, run)


def test_a_half_written_line_waits_and_is_no_damage(path):
    append(path, line("b")[:20])
    news = FileFollower(path).news()
    assert (events(news), news["damaged"]) == (["a"], 0)


@pytest.mark.parametrize("new", ["", "x", "xyz"], ids=["emptied", "same size", "longer"])
def test_a_file_that_was_rewritten_is_read_from_its_start(path, new):
    follower = FileFollower(path)
    before = follower.news()
    path.write_bytes(b"".join(map(line, new)))
    after = follower.news()
    assert events(after) == list(new)
    assert after["run"] != before["run"]


def test_a_file_that_goes_missing_is_waited_for(path):
    follower = FileFollower(path)
    follower.news()
    path.unlink()
    assert "Cannot read" in follower.news()["problem"]
    path.write_bytes(line("b"))
    assert (events(follower.news()), follower.news()["problem"]) == (["b"], "")


def test_only_the_newest_of_the_chosen_entries_are_kept(path):
    append(path, b"".join(map(line, ["b.1", "b.2", "b.3", "c"])))
    news = FileFollower(path, lambda entries: select(entries, "b"), capacity=2).news()
    assert (events(news), news["total"]) == (["b.2", "b.3"], 3)
