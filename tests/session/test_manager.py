"""Session files: appended to, read as people save them, and never shared between keys."""

import json

import pytest

from nanocore import log
from nanocore.messages import AssistantMessage, UserMessage
from nanocore.session import records
from nanocore.session.manager import SessionManager
from nanocore.session.records import SessionError

TURN = [UserMessage("Blåbær?\u2028"), AssistantMessage("Yes.\r\n")]
MORE = UserMessage("More.")


def save(workspace, messages, key="a"):
    sessions = SessionManager(workspace)
    sessions.save(sessions.get_or_create(key), messages)
    return sessions.path(key)


def load(workspace, key="a"):
    return SessionManager(workspace).get_or_create(key)


def test_the_first_line_is_metadata_and_the_rest_are_messages(tmp_path):
    header, *rest = map(json.loads, save(tmp_path, TURN).read_bytes().splitlines())
    assert (header["_type"], header["key"], header["version"]) == ("metadata", "a", 1)
    assert [list(record) for record in rest] == [["role", "content", "timestamp"]] * 2


def test_later_metadata_supersedes_the_first_line_and_leaves_it_there(tmp_path):
    before = (path := save(tmp_path, TURN)).read_bytes()
    sessions = SessionManager(tmp_path)
    sessions.save_metadata(sessions.get_or_create("a"), {"x": 1, "y": 1})
    sessions.save_metadata(sessions.get_or_create("a"), {"y": 2})
    assert load(tmp_path).metadata == {"x": 1, "y": 2}
    assert path.read_bytes().startswith(before)


def test_without_a_summary_no_message_is_set_aside(tmp_path):
    sessions = SessionManager(tmp_path)
    sessions.save(session := sessions.get_or_create("a"), TURN)
    sessions.save_metadata(session, {"summary": None}, last_consolidated=2)
    assert (session.summary, session.history) == ("", TURN)


def test_only_new_lines_are_parsed_however_long_the_file(tmp_path, monkeypatch):
    save(tmp_path, TURN * 100)
    sessions, parsed = SessionManager(tmp_path), []
    sessions.get_or_create("a")
    monkeypatch.setattr(records, "load_line", lambda line: parsed.append(line) or json.loads(line))
    sessions.save(sessions.get_or_create("a"), TURN)
    assert (len(sessions.get_or_create("a").history), len(parsed)) == (202, 2)


@pytest.mark.parametrize(
    "resave",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\n" + data.replace(b"\n", b"\n \n"),
        lambda data: data.rstrip(),
        lambda data: data.replace(b'"version": 1', b'"version": "1"'),
    ],
    ids=["BOM", "CRLF", "blank lines", "no last newline", "quoted version"],
)
def test_the_way_an_editor_saves_changes_nothing(tmp_path, resave):
    path = save(tmp_path, TURN)
    path.write_bytes(resave(path.read_bytes()))
    save(tmp_path, [MORE])
    session = load(tmp_path)
    assert (session.messages, len(session.records)) == ([*TURN, MORE], 4)


@pytest.mark.parametrize("index", [0, 1, 2])
@pytest.mark.parametrize(
    "damage",
    [b'{"role": "us', b"\xff\x00", b"[1]", b'{"role": "king"}', b"[" * 100_000],
    ids=["torn", "undecodable", "no object", "no message", "deep"],
)
def test_a_damaged_line_costs_that_line_is_reported_and_is_kept(tmp_path, damage, index):
    path = save(tmp_path, TURN)
    lines = path.read_bytes().splitlines()
    lines[index] = damage
    path.write_bytes(damaged := b"\n".join(lines))
    with log.with_logger(view := log.ViewLogger()):
        save(tmp_path, [MORE])
    reports = [e.fields["line"] for e in view.entries if e.event == "nanocore.session.damaged"]
    assert reports == [index + 1]
    assert load(tmp_path).messages == [m for n, m in enumerate(TURN, 1) if n != index] + [MORE]
    assert path.read_bytes().startswith(damaged)


@pytest.mark.parametrize(
    ("resave", "cause"),
    [
        (lambda text: text.encode("utf-16"), "UTF-16"),
        (lambda text: text.encode("utf-16-be"), "UTF-16"),
        (lambda text: text.replace('"version": 1', '"version": 2').encode(), "format version 2"),
    ],
)
def test_an_unreadable_file_is_refused_by_name_and_left_untouched(tmp_path, resave, cause):
    path = save(tmp_path, TURN)
    path.write_bytes(data := resave(path.read_text(encoding="utf-8")))
    with pytest.raises(SessionError, match=f"{path.name} .*{cause}"):
        save(tmp_path, [MORE])
    assert path.read_bytes() == data


def test_every_key_has_a_file_of_its_own_on_any_file_system(tmp_path):
    keys = ["a:b", "a_b", "A:B", "../x", "/x", "C:\\x", "", ".", "CON", "日本", "中国", "\ud83d"]
    keys += ["\xe9", "e\u0301", "k" * 5000, "k" * 5001]
    paths = [save(tmp_path, [UserMessage(key)], key) for key in keys]
    assert len({path.name.casefold() for path in paths}) == len(keys)
    assert all(p.parent.name == "sessions" and p.name.isascii() and len(p.name) < 80 for p in paths)
    assert [load(tmp_path, key).messages for key in keys] == [[UserMessage(key)] for key in keys]


@pytest.mark.parametrize("key", ["a", "k" * 5000], ids=["short", "long"])
def test_a_file_that_another_process_replaced_is_read_afresh(tmp_path, key):
    ours, theirs = SessionManager(tmp_path), SessionManager(tmp_path)
    ours.save(ours.get_or_create(key), TURN)
    theirs.archive(theirs.get_or_create(key))
    theirs.save(theirs.get_or_create(key), [MORE] * 9)
    assert ours.get_or_create(key).messages == [MORE] * 9


def test_an_archive_never_overwrites_an_earlier_one(tmp_path):
    sessions = SessionManager(tmp_path)
    for _ in range(2):
        save(tmp_path, TURN)
        sessions.archive(sessions.get_or_create("a"))
    assert len(list(tmp_path.glob("sessions/archive/*"))) == 2
