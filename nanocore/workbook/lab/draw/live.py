"""Views of what only a live nanocore has: a turn's context, its calls and the log."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from nanocore.bus.events import OutboundMessage
from nanocore.log import Entry
from nanocore.providers.base import Usage
from nanocore.record import Recorded
from nanocore.record.views.page import Section, record_page
from nanocore.record.views.view import Cell, Table, View, clip, side_by_side, stack, table
from nanocore.session.session import Session
from nanocore.workbook.lab.evidence import Evidence, Turn

FIELDS = (
    "session",
    "history",
    "initial_messages",
    "all_messages",
    "final_content",
    "stop_reason",
    "latency_ms",
    "outbound",
)


def context(turn: Turn, fields: Sequence[str] = FIELDS) -> View:
    """Fields of `ctx` after each state. A tinted cell is one that the state changed."""
    rows = []
    for name in fields:
        row, previous = [Cell(name)], "·"
        for snapshot in turn.snapshots.values():
            text = _brief(snapshot[name])
            row.append(Cell(text, "blue") if text != previous else Cell(text, faint=True))
            previous = text
        rows.append(row)
    return Table("ctx after each state", ["field", *turn.snapshots], rows)


def calls(turn: Turn, depth: int | None = None) -> View:
    """The runtime's main functions in the order they were called, indented under their callers."""
    rows = [
        [Cell("│ " * call.depth + call.name, "blue" if "._state_" in call.name else None)]
        for call in turn.calls
        if depth is None or call.depth <= depth
    ]
    return Table("Call chain", ["function"], rows)


def log(entries: Iterable[Entry], title: str = "Log entries") -> View:
    """Structured log entries with the values of their scopes, outermost first."""
    rows = []
    for entry in entries:
        tint = {"warning": "amber", "error": "red"}.get(str(entry.fields.get("level")))
        scopes = " > ".join(scope.partition("=")[2] for scope in entry.context)
        fields = (
            f"{name}={clip(json.dumps(value, ensure_ascii=False), 70)}"
            for name, value in entry.fields.items()
            if name not in ("level", "timestamp")
        )
        rows.append([Cell(entry.event, tint), Cell(scopes, faint=True), Cell(" ".join(fields))])
    return Table(title, ["event", "scopes", "fields"], rows)


def page(evidence: Recorded, title: str, description: str = "") -> str:
    """One HTML document with nothing to fetch."""
    section = Section("", evidence.record)
    if isinstance(evidence, Evidence):
        inside = {turn.number: _inside(turn) for turn in evidence.turns}
        section = replace(section, for_turns=inside, last=[log(evidence.log, "Structured log")])
    return record_page(title, description, [section])


def _inside(turn: Turn) -> View:
    hooks = table("Hooks", ["callback"], ([hook] for hook in turn.hooks))
    return stack(side_by_side(calls(turn), hooks), context(turn))


def _brief(value: Any) -> str:
    match value:
        case None | []:
            return "·"
        case Session():
            return f"{len(value.messages)} stored"
        case list():
            return f"list of {len(value)}"
        case OutboundMessage():
            return "a reply"
        case Usage():
            return f"{value.total_tokens} tokens"
    return clip(str(value), 16)
