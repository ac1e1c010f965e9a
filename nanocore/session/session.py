"""One conversation, as far as its file has been read."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from nanocore import log
from nanocore.messages import Message, estimate_tokens
from nanocore.providers.base import Usage
from nanocore.session.records import (
    DamagedLine,
    MessageRecord,
    MetadataRecord,
    Record,
    read_records,
)


@dataclass(repr=False)
class Session:
    """The file is the truth. A session changes only by reading lines that are already in it."""

    key: str
    path: Path
    records: list[Record] = field(default_factory=list)
    header: MetadataRecord | None = None  # The latest metadata line.
    history: list[Message] = field(default_factory=list)  # Since the summary, without commands.
    history_tokens: int = 0
    last_usage: Usage | None = None  # In memory only.

    # How far the file has been read, and enough of its start to notice if it is replaced.
    size: int = 0
    lines: int = 0
    first_bytes: bytes = b""
    ends_mid_line: bool = False

    def __repr__(self) -> str:
        return f"Session({self.key!r}, {len(self.messages)} stored messages)"

    @cached_property
    def checkpoint_path(self) -> Path:
        return self.path.parent.with_name("checkpoints") / self.path.name

    @property
    def messages(self) -> list[Message]:
        """Every stored message, including commands and those that a summary stands for."""
        return [record.message for record in self.records if isinstance(record, MessageRecord)]

    @property
    def metadata(self) -> dict[str, object]:
        return self.header.metadata if self.header else {}

    @property
    def summary(self) -> str:
        return str(self.metadata.get("summary") or "")

    @property
    def last_consolidated(self) -> int:
        """How many messages the summary stands for. With no summary, none are set aside."""
        return self.header.last_consolidated if self.header and self.summary else 0

    def absorb(self, data: bytes) -> None:
        """Take in the next bytes of the file."""
        consolidated = self.last_consolidated
        new = data.removeprefix(b"\n") if self.ends_mid_line else data
        records = read_records(new, self.path, self.lines + 1)
        self.records += records
        self.size += len(data)
        self.lines += len(new.splitlines())
        self.first_bytes = self.first_bytes or data[: data.find(b"\n") + 256]
        self.ends_mid_line = not data.endswith(b"\n")
        for record in records:
            if isinstance(record, MetadataRecord):
                self.header = record
            elif isinstance(record, DamagedLine):
                report = f"Skipped line {record.line} of {self.path.name}: {record.reason}"
                log.warn("nanocore.session.damaged", report, line=record.line)
        if self.last_consolidated == consolidated:
            self._extend_history(_conversation(records))
        else:
            self.history, self.history_tokens = [], 0
            self._extend_history(_conversation(self.records)[self.last_consolidated :])

    def _extend_history(self, messages: list[Message]) -> None:
        self.history += messages
        self.history_tokens += estimate_tokens(messages)


def _conversation(records: list[Record]) -> list[Message]:
    return [r.message for r in records if isinstance(r, MessageRecord) and not r.command]
