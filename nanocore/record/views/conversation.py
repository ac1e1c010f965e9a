"""Views of messages: in a request, in a checkpoint, and in a session file."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from nanocore.messages import AssistantMessage, Json, Message, ToolMessage, from_dict
from nanocore.pairing import find_faults
from nanocore.record import Disk, Recorded
from nanocore.record.views.view import Cell, Table, View, clip
from nanocore.session.records import (
    DamagedLine,
    MessageRecord,
    MetadataRecord,
    Record,
    read_records,
)

ROLES = {"system": "grey", "user": "blue", "assistant": "purple", "tool": "green"}


def messages(items: Iterable[Message | Json], title: str = "Messages") -> View:
    """A list of messages, such as a request's."""
    typed = (item if isinstance(item, Message) else from_dict(item) for item in items)
    rows = [[Cell(str(index), faint=True), *message_cells(m)] for index, m in enumerate(typed)]
    return Table(title, ["", "role", "content", "notes"], rows)


def session(source: Recorded | Disk, key: str | None = None, title: str | None = None) -> View:
    """A session's file, record by record. Without a key, the first session."""
    disk, key = _disk_and_key(source, key)
    path = disk.session_files.get(key, "")
    if path not in disk.files:
        return Table(title or f"{key} has no session file", ["(no file)"], [])
    return session_file(read_records(disk.files[path], Path(path)), title or path)


def checkpoint(source: Recorded | Disk, key: str | None = None, title: str = "Checkpoint") -> View:
    """The messages in a session's checkpoint."""
    disk, key = _disk_and_key(source, key)
    if records := disk.checkpoint(key):
        return messages([record for record in records if "role" in record], title)
    return Table(title, ["(no file)"], [])


def session_file(records: Sequence[Record], title: str) -> Table:
    """The records of a session file, with damage and broken pairs marked."""
    problems: dict[int, list[str]] = defaultdict(list)
    for line, problem in find_problems(records):
        problems[line].append(problem)
    rows = []
    for record in records:
        kind, content, notes = _record_cells(record)
        if record.line in problems:
            notes = Cell("\n".join(filter(None, [notes.text, *problems[record.line]])), "red")
        rows.append([Cell(str(record.line), faint=True), kind, content, notes])
    return Table(title, ["line", "record", "content", "notes"], rows)


def find_problems(records: Sequence[Record]) -> list[tuple[int, str]]:
    """Each damaged line and broken pair, by line number."""
    stored = [record for record in records if isinstance(record, MessageRecord)]
    faults = find_faults([record.message for record in stored], stored=True)
    damage = [(r.line, f"is damaged: {r.reason}") for r in records if isinstance(r, DamagedLine)]
    return sorted(damage + [(stored[index].line, fault) for index, fault in faults])


def _disk_and_key(source: Recorded | Disk, key: str | None) -> tuple[Disk, str]:
    disk = source if isinstance(source, Disk) else source.record.disk
    return disk, next(iter(disk.session_files), "cli:direct") if key is None else key


def _record_cells(record: Record) -> list[Cell]:
    match record:
        case MetadataRecord(_, key, _, metadata, consolidated):
            facts = [f"key: {key}"]
            facts += [f"{k}: {json.dumps(v, ensure_ascii=False)}" for k, v in metadata.items()]
            note = f"last_consolidated {consolidated}" if consolidated else ""
            return [Cell("metadata", "teal"), Cell(clip("\n".join(facts), 600)), Cell(note)]
        case MessageRecord(_, message, command, latency_ms):
            notes = ["command"] if command else []
            notes += [] if latency_ms is None else [f"latency_ms {latency_ms}"]
            return message_cells(message, *notes)
    return [Cell("damaged", "red"), Cell(), Cell()]


def message_cells(message: Message, *more_notes: str, whole: bool = False) -> list[Cell]:
    """The role, the content and the notes."""

    def cut(text: str, limit: int) -> str:
        return text if whole else clip(text, limit)

    notes = []
    if isinstance(message, AssistantMessage):
        for call in message.tool_calls:
            notes.append(f"calls {call.id}: {call.name}({cut(call.arguments_text, 80)})")
        if message.reasoning_content:
            notes.append(f"reasoning: {cut(message.reasoning_content, 80)}")
    if isinstance(message, ToolMessage):
        notes.append(f"answers {message.tool_call_id}")
    role = Cell(message.role, ROLES[message.role])
    return [role, Cell(cut(message.content, 400)), Cell("\n".join([*notes, *more_notes]))]
