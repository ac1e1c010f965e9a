"""Views of messages: as users saw them, in a request, in a checkpoint and in a session file."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from nanocore.messages import AssistantMessage, Json, Message, ToolMessage, from_dict
from nanocore.pairing import find_faults
from nanocore.record import Disk, Received, Recorded
from nanocore.record.views.marks import in_turns
from nanocore.record.views.view import Cell, Table, View, clip
from nanocore.session.records import DamagedLine, Line, MessageRecord, MetadataRecord, read_records

ROLES = {"system": "grey", "user": "blue", "assistant": "purple", "tool": "green"}


def messages(items: Iterable[Message | Json], title: str = "Messages") -> View:
    """A list of messages, such as a request's."""
    typed = (item if isinstance(item, Message) else from_dict(item) for item in items)
    rows = [[Cell(str(index), faint=True), *message_cells(m)] for index, m in enumerate(typed)]
    return Table(title, ["", "role", "content", "notes"], rows)


def talk(evidence: Recorded, title: str, wrong: Mapping[int, str] | None = None) -> Table:
    """All that users sent and were sent, whole. `wrong` has a reason for some moments' numbers."""
    record, rows, chat = evidence.record, [], ""
    has_bus = any(received.on_bus for received in record.of(Received))
    for mark in in_turns(record):
        if mark.lane != "messages":
            continue
        # The answer to a command belongs to no turn, and so names no session.
        chat = "" if mark.edge == "crash" else mark.session or chat
        minutes, seconds = divmod(int(mark.seconds), 60)
        turn = Cell(f"turn {mark.turn}", link=f"turn-{mark.turn}") if mark.turn else Cell()
        moment, text = record.moments[mark.moment - 1], mark.text
        if has_bus and isinstance(moment, Received) and not moment.on_bus:
            text += " (a direct call)"
        said = Cell(text, "red" if mark.is_failure else None)
        if wrong and mark.moment in wrong:
            said = Cell(f"{text}\n▲ {wrong[mark.moment]}", "red")
        when = Cell(f"{minutes}:{seconds:02}", faint=True)
        rows.append([Cell(f"#{mark.moment}", moment=mark.moment), when, turn, Cell(chat), said])
    return Table(title, ["", "min:s", "turn", "session", "message"], rows)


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


def session_file(records: Sequence[Line], title: str) -> Table:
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


def find_problems(records: Sequence[Line]) -> list[tuple[int, str]]:
    """Each damaged line and broken pair, by line number."""
    stored = [record for record in records if isinstance(record, MessageRecord)]
    faults = find_faults([record.message for record in stored], stored=True)
    damage = [(r.line, f"is damaged: {r.reason}") for r in records if isinstance(r, DamagedLine)]
    return sorted(damage + [(stored[index].line, fault) for index, fault in faults])


def _disk_and_key(source: Recorded | Disk, key: str | None) -> tuple[Disk, str]:
    disk = source if isinstance(source, Disk) else source.record.disk
    return disk, next(iter(disk.session_files), "cli:direct") if key is None else key


def _record_cells(record: Line) -> list[Cell]:
    match record:
        case MetadataRecord(_, key, _, metadata, consolidated):
            facts = [f"key: {key}"]
            facts += [f"{k}: {json.dumps(v, ensure_ascii=False)}" for k, v in metadata.items()]
            note = f"last_consolidated {consolidated}" if consolidated else ""
            return [Cell("metadata", "teal"), Cell(clip("\n".join(facts), 600)), Cell(note)]
        case MessageRecord(_, message, command, latency_ms):
            notes = ["command"] if command else []
            if latency_ms is not None:
                notes.append(f"latency_ms {latency_ms}")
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
    content = cut(message.content, 400)
    rest = message.content[len(content) - 1 :] if content != message.content else ""
    return [role, Cell(content, more=rest), Cell("\n".join([*notes, *more_notes]))]
