"""The answers to queries as lines of text, for people or as JSON for programs."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby

from nanocore.log import Entry
from nanocore.log.scope import plain
from nanocore.messages import AssistantMessage, Json, Message, ToolMessage, to_dict
from nanocore.security.terminal import printable
from nanocore.workbook.logs.query import Said

MAX_VALUE_CHARS = 120
NO_GROUP = "(none)"

Totals = Mapping[str | None, Mapping[str, float]]


def entry_record(entry: Entry) -> Json:
    """An entry that is valid JSON, even if it came from a file that another program wrote."""
    return entry.to_dict() | {"fields": plain(entry.fields)}


def entry_line(entry: Entry) -> str:
    """The time, the scopes' values, the event and its fields, with long values cut short."""
    record = entry_record(entry)
    scopes = " > ".join(scope.split("=", 1)[-1] for scope in entry.context)
    fields = [f"{name}={_brief(value)}" for name, value in record["fields"].items()]
    return _one_line(" ".join([record["time"][:23] + "Z", f"[{scopes}]", entry.event, *fields]))


def totals_records(totals: Totals) -> Iterator[Json]:
    return ({"group": group, "sums": sums} for group, sums in totals.items())


def totals_table(totals: Totals, fields: Sequence[str], by: str | None) -> Iterator[str]:
    """A row for each group, and one for all of them together."""
    if not totals:
        return
    groups = [(NO_GROUP if group is None else group, sums) for group, sums in totals.items()]
    overall = {name: sum(sums[name] for sums in totals.values()) for name in fields}
    rows = [[_one_line(heading) for heading in (by or "", *fields)]]
    for label, sums in [*(groups if by else []), ("total", overall)]:
        rows.append([_one_line(label), *(_number(sums[name]) for name in fields)])
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    for label, *cells in rows:
        yield "  ".join([label.ljust(first), *map(str.rjust, cells, widths)])


def said_record(said: Said) -> Json:
    return {"session": said.session, "conversation": said.conversation} | to_dict(said.message)


def transcript_lines(transcript: Iterable[Said]) -> Iterator[str]:
    """The messages, with a heading wherever the log moves to another conversation."""
    runs = groupby(transcript, lambda said: (said.session, said.conversation))
    for index, ((session, conversation), run) in enumerate(runs):
        if index:
            yield ""
        after_new = f", conversation {conversation}" if conversation > 1 else ""
        yield _one_line(f"== {NO_GROUP if session is None else session}{after_new} ==")
        for said in run:
            # Indented, so that no line of a message can pass for a speaker or a heading.
            text = printable(_words(said.message)).rstrip().replace("\n", "\n" + " " * 11)
            yield f"{said.message.role + ':':<11}{text}"


def _words(message: Message) -> str:
    match message:
        case AssistantMessage(content, calls) if calls:
            lines = [f"[{call.id}] {call.name}({call.arguments_text})" for call in calls]
            return "\n".join([content, *lines] if content else lines)
        case ToolMessage(content, call_id):
            return f"[{call_id}] {content}"
    return message.content


def _brief(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= MAX_VALUE_CHARS else f"{text[:MAX_VALUE_CHARS]}..."


def _number(value: float) -> str:
    return str(value) if isinstance(value, int) else f"{value:.12g}"


def _one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")
