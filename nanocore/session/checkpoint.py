"""A turn's work in progress, kept where a crash cannot take it.

The session file wants a turn's messages in their final order, with the latency on the last. Tools
finish in any order, and the latency is known only at the end. So each message goes first to a
checkpoint, the moment it exists. SAVE stores the turn and deletes the checkpoint; one that is
still there at RESTORE belongs to a turn that never finished.
"""

from nanocore import log
from nanocore.jsonl import load_line
from nanocore.messages import AssistantMessage, Json, Message, UserMessage, from_dict, to_dict
from nanocore.pairing import repair
from nanocore.session.records import FORMAT_VERSION, MessageRecord, append, check_version, set_aside
from nanocore.session.session import Session

INTERRUPTED_REPLY = "[This turn was interrupted before there was a reply.]"


class Checkpoint:
    """The file under `<workspace>/checkpoints` that goes with one session."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.path = session.checkpoint_path
        self._damaged = False

    def exists(self) -> bool:
        return self.path.exists()

    def begin(self, question: UserMessage) -> None:
        """Open the checkpoint, noting how many records the session had before this turn."""
        base = len(self._session.records)
        header = {"_type": "checkpoint", "version": FORMAT_VERSION, "base": base}
        self._append(header, to_dict(question))

    def add(self, message: Message) -> None:
        self._append(to_dict(message))

    def clear(self) -> None:
        """Delete the file. If reading it met damage, keep its bytes in `damaged/` instead."""
        if self._damaged:
            set_aside(self.path, "damaged")
        self.path.unlink(missing_ok=True)
        log.log("nanocore.checkpoint.cleared")

    def read(self) -> tuple[int | None, list[Message]]:
        """Return the session's length when the turn began, if known, and the turn so far."""
        base, messages = None, []
        for line in filter(bytes.strip, self.path.read_bytes().splitlines()):
            try:
                record = load_line(line)
                if record.get("_type") == "checkpoint":
                    check_version(record, self.path)
                    if record.get("base") not in range(len(self._session.records) + 1):
                        raise ValueError("its base is no place in the session")
                    base = int(record["base"])
                else:
                    messages.append(from_dict(record))
            except ValueError as damage:  # Usually the line that was being written at the crash.
                self._damaged = True
                report = f"Skipped a line of the checkpoint {self.path.name}: {damage}"
                log.warn("nanocore.checkpoint.damaged", report, text=line.decode(errors="replace"))
        return base, messages

    def unsaved(self) -> list[Message]:
        """What the session still lacks of the unfinished turn, with everything open closed.

        Part of the turn may be stored already: BUILD stores the question, and a crash can cut
        short SAVE, or an earlier recovery. That part lies past `base`, and is left out here.
        """
        base, messages = self.read()
        turn = closed(messages)
        if base is None:
            return not_yet_stored(turn, self._session)
        for record in self._session.records[base:]:
            if isinstance(record, MessageRecord) and record.message in turn:
                turn.remove(record.message)
        return turn

    def _append(self, *records: Json) -> None:
        append(self.path, records)
        log.log("nanocore.checkpoint.written", role=records[-1]["role"])


def closed(messages: list[Message]) -> list[Message]:
    """The turn with a result for every call, and a note if the user had the last word."""
    turn = repair(messages)
    if turn and isinstance(turn[-1], UserMessage):
        turn.append(AssistantMessage(INTERRUPTED_REPLY))
    return turn


def not_yet_stored(turn: list[Message], session: Session) -> list[Message]:
    """The turn, less as much of its start as the session ends with."""
    stored = session.messages
    overlap = max((n for n in range(1, len(turn) + 1) if stored[-n:] == turn[:n]), default=0)
    return turn[overlap:]
