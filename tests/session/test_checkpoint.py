"""What a checkpoint still owes the session, at every point a crash can leave it."""

import pytest

from nanocore import log
from nanocore.messages import AssistantMessage, UserMessage
from nanocore.session.checkpoint import Checkpoint
from nanocore.session.manager import SessionManager
from nanocore.session.records import SessionError
from nanocore.session.recovery import recover
from tests.agent.parts import called, result_of

TURN = [UserMessage("Go."), called("a", "b"), result_of("a"), result_of("b"), AssistantMessage("1")]


def checkpoint_with(workspace, stored):
    """The same turn for the second time, with results out of order, and partly stored."""
    sessions = SessionManager(workspace)
    sessions.save(session := sessions.get_or_create("a"), TURN)
    checkpoint = Checkpoint(session)
    checkpoint.begin(TURN[0])
    for index in (1, 3, 2, 4):
        checkpoint.add(TURN[index])
    if stored:
        sessions.save(session, TURN[:stored])
    return checkpoint


@pytest.mark.parametrize("stored", range(6))
def test_what_is_already_stored_is_not_owed_again(tmp_path, stored):
    assert checkpoint_with(tmp_path, stored).unsaved() == TURN[stored:]


def test_a_damaged_line_costs_that_line_and_is_reported(tmp_path):
    checkpoint = checkpoint_with(tmp_path, stored=1)
    checkpoint.path.write_bytes(checkpoint.path.read_bytes().replace(b"Go.", b"\xff"))
    with log.with_logger(view := log.ViewLogger()):
        assert checkpoint.unsaved() == TURN[1:]
    assert [entry.event for entry in view.entries] == ["nanocore.checkpoint.damaged"]


def test_a_newer_checkpoint_is_refused(tmp_path):
    checkpoint = checkpoint_with(tmp_path, stored=1)
    checkpoint.path.write_bytes(b'{"_type": "checkpoint", "version": 2}\n')
    with pytest.raises(SessionError, match="format version 2"):
        checkpoint.unsaved()


@pytest.mark.parametrize("stored", range(6))
@pytest.mark.parametrize("base", [b"nul", b"null", b"[]", b"-1", b"99"])
def test_without_its_base_a_checkpoint_still_doubles_nothing(tmp_path, base, stored):
    checkpoint = checkpoint_with(tmp_path, stored)
    checkpoint.path.write_bytes(checkpoint.path.read_bytes().replace(b": 6}", b": %s}" % base))
    # With nothing stored, the session ends with the same turn, which is all there is to go by.
    assert checkpoint.unsaved() == (TURN[stored:] if stored else [])


def test_a_result_whose_call_is_torn_stays_on_disk(tmp_path):
    path = checkpoint_with(tmp_path, stored=1).path
    path.write_bytes(torn := path.read_bytes().replace(b'"tool_calls"', b""))
    sessions = SessionManager(tmp_path)
    recover(sessions, sessions.get_or_create("a"))
    assert [kept.read_bytes() for kept in path.parent.rglob("*.jsonl")] == [torn]
    assert not path.exists()
