"""One conversation, as far as its file has been read."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from nanocore import log
from nanocore.messages import Message, estimate_tokens
from nanocore.providers.base import Usage
from nanocore.session.records import DamagedLine, Line, MessageRecord, MetadataRecord, read_records


@dataclass(repr=False)
class Session:
    """The file is the truth. A session changes only by reading lines that are already in it."""

    key: str
    path: Path
    records: list[Line] = field(default_factory=list)
    header: MetadataRecord | None = None  # The latest metadata line.
    history: list[Message] = field(default_factory=list)  # Since the summary, without commands.
    history_tokens: int = 0
    last_consolidated: int = 0  # How many messages come before `history`.
    last_usage: Usage | None = None  # In memory only.

    # How far the file has been read, and enough of its start to notice if it is replaced.
    size: int = 0
    lines: int = 0
    first_bytes: bytes = b""
    ends_mid_line: bool = False
    _conversation: list[Message] = field(default_factory=list)  # All but commands.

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

    def absorb(self, data: bytes) -> None:
        """Take in the next bytes of the file."""
        new = data.removeprefix(b"\n") if self.ends_mid_line else data
        records = read_records(new, self.path, self.lines + 1)
        self.records += records
        self.size += len(data)
        self.lines += len(new.splitlines())
        self.first_bytes = self.first_bytes or data[: data.find(b"\n") + 256]
        self.ends_mid_line = not data.endswith(b"\n")
        known, above_header = len(self._conversation), None
        for record in records:
            if isinstance(record, MetadataRecord):
                self.header, above_header = record, len(self._conversation)
            elif isinstance(record, DamagedLine):
                report = f"Skipped line {record.line} of {self.path.name}: {record.reason}"
                log.warn("nanocore.session.damaged", report, line=record.line)
            elif not record.command:
                self._conversation.append(record.message)
        if above_header is not None:  # The summary may have changed, and so where history begins.
            known = self.last_consolidated = self._summarised(above_header)
            self.history, self.history_tokens = [], 0
        self.history += self._conversation[known:]
        self.history_tokens += estimate_tokens(self._conversation[known:])

    def _summarised(self, above_header: int) -> int:
        """How many of the readable messages the summary stands for. In doubt, fewer."""
        if not (self.header and self.summary):
            return 0
        if self.header.kept is not None:  # Counting back, no damage further up can shift the cut.
            return max(above_header - self.header.kept, 0)
        # Older files count from the top, where a damaged line may once have been a message.
        lines = [r for r in self.records if not isinstance(r, MetadataRecord)]
        places = [r for r in lines if isinstance(r, DamagedLine) or not r.command]
        return sum(isinstance(r, MessageRecord) for r in places[: self.header.last_consolidated])
