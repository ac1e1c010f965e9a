"""Closing a turn that never finished, after a crash, an exception or `/stop`.

Each step stores first and forgets second, so it is safe to be interrupted and done again.
Hold the session's lock.
"""

from nanocore import log
from nanocore.messages import Message, from_dict
from nanocore.session.checkpoint import Checkpoint, closed, not_yet_stored
from nanocore.session.manager import SessionManager
from nanocore.session.session import Session

# nanobot 0.2.2 keeps an unfinished turn in the session's metadata, under these names.
NANOBOT_CLOSED = {"runtime_checkpoint": None, "pending_user_turn": None}


def recover(sessions: SessionManager, session: Session) -> None:
    """Store the rest of any unfinished turn, ours or nanobot's."""
    if any(session.metadata.get(name) for name in NANOBOT_CLOSED):
        turn = closed(_left_by_nanobot(session) or session.messages[-1:])
        _store(sessions, session, not_yet_stored(turn, session), "nanobot's unfinished turn")
        sessions.save_metadata(session, NANOBOT_CLOSED)
    if (checkpoint := Checkpoint(session)).exists():
        _store(sessions, session, checkpoint.unsaved(), "an unfinished turn")
        checkpoint.clear()


def _store(sessions: SessionManager, session: Session, messages: list[Message], of: str) -> None:
    if messages:
        sessions.save(session, messages)
    report = f"Restored {len(messages)} message(s) of {of}"
    log.warn("nanocore.checkpoint.restored", report, messages=len(messages))


def _left_by_nanobot(session: Session) -> list[Message]:
    match session.metadata.get("runtime_checkpoint"):
        case {"assistant_message": dict(reply), "completed_tool_results": list(results)}:
            try:
                return [from_dict(m) for m in (reply, *results) if isinstance(m, dict)]
            except ValueError as damage:
                log.warn("nanocore.session.damaged", f"Skipped nanobot's checkpoint: {damage}")
    return []
