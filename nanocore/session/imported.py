"""nanobot 0.2.2 keeps an unfinished turn in the session's metadata, not in a checkpoint file."""

from nanocore import log
from nanocore.messages import AssistantMessage, Message, UserMessage, from_dict
from nanocore.pairing import repair
from nanocore.session.checkpoint import INTERRUPTED_REPLY
from nanocore.session.manager import SessionManager
from nanocore.session.session import Session

CLOSED = {"runtime_checkpoint": None, "pending_user_turn": None}


def close_nanobot_turn(sessions: SessionManager, session: Session) -> None:
    """If the file came from nanobot in the middle of a turn, store the rest of that turn."""
    if not any(session.metadata.get(name) for name in CLOSED):
        return
    stored, turn = session.messages, _checkpointed(session)
    if not turn and stored and isinstance(stored[-1], UserMessage):
        turn = [AssistantMessage(INTERRUPTED_REPLY)]
    # The file may end with the first part of the turn already.
    overlap = max((n for n in range(1, len(turn) + 1) if stored[-n:] == turn[:n]), default=0)
    if messages := turn[overlap:]:
        sessions.save(session, messages)
    sessions.save_metadata(session, CLOSED)
    report = f"Restored {len(messages)} message(s) of a turn that nanobot left unfinished"
    log.warn("nanocore.checkpoint.restored", report, messages=len(messages))


def _checkpointed(session: Session) -> list[Message]:
    match session.metadata.get("runtime_checkpoint"):
        case {"assistant_message": dict(reply), "completed_tool_results": list(results)}:
            try:
                return repair([from_dict(m) for m in (reply, *results) if isinstance(m, dict)])
            except ValueError as damage:
                log.warn("nanocore.session.damaged", f"Skipped nanobot's checkpoint: {damage}")
    return []
