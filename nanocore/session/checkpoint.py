"""A turn's work in progress, kept where a crash cannot take it.

The session file wants a turn's messages in their final order, with the latency on the last. Tools
finish in any order, and the latency is known only at the end. So each message goes first to a
checkpoint, the moment it exists. SAVE stores the turn and deletes the checkpoint; one that is
still there at RESTORE belongs to a turn that never finished.
"""

from nanocore import log
from nanocore.jsonl import append_lines, dump_line, load_line
from nanocore.messages import AssistantMessage, Json, Message, UserMessage, from_dict, to_dict
from nanocore.pairing import repair
from nanocore.session.records import FORMAT_VERSION, MessageRecord, check_version, writing
from nanocore.session.session import Session

INTERRUPTED_REPLY = "[This turn was interrupted before there was a reply.]"


class Checkpoint:
    """The file under `<workspace>/checkpoints` that goes with one session."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.path = session.checkpoint_path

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
        self.path.unlink(missing_ok=True)
        log.log("nanocore.checkpoint.cleared")

    def read(self) -> tuple[int, list[Message]]:
        """Return the session's length when the turn began, and the turn's messages so far."""
        base, messages = len(self._session.records), []
        for line in self.path.read_bytes().splitlines():
            try:
                record = load_line(line)
                if record.get("_type") == "checkpoint":
                    check_version(record, self.path)
                    base = int(record.get("base", base))
                else:
                    messages.append(from_dict(record))
            except ValueError as damage:  # Usually the line that was being written at the crash.
                report = f"Skipped a line of the checkpoint {self.path.name}: {damage}"
                log.warn("nanocore.checkpoint.damaged", report, text=line.decode(errors="replace"))
        return base, messages

    def unsaved(self) -> list[Message]:
        """What the session still lacks of the unfinished turn, with everything open closed.

        The turn is closed the same way every time, and what has been stored since `base` is
        skipped. So a second crash, in SAVE or in RESTORE itself, doubles nothing.
        """
        base, messages = self.read()
        turn = repair(messages)
        if turn and isinstance(turn[-1], UserMessage):
            turn.append(AssistantMessage(INTERRUPTED_REPLY))
        for record in self._session.records[base:]:
            if isinstance(record, MessageRecord) and record.message in turn:
                turn.remove(record.message)
        return turn

    def _append(self, *records: Json) -> None:
        with writing(self.path):
            append_lines(self.path, b"".join(map(dump_line, records)))
        log.log("nanocore.checkpoint.written", role=records[-1]["role"])
