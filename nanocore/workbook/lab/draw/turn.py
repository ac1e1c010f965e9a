"""Views of one turn: its trace, its context, its calls and its log."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from nanocore.bus.events import OutboundMessage
from nanocore.log import Entry
from nanocore.providers.base import Usage
from nanocore.session.session import Session
from nanocore.workbook.lab.draw.view import Cell, Table, View, clip
from nanocore.workbook.lab.evidence import Turn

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


def trace(turn: Turn, title: str = "State trace (simulated time)") -> View:
    """Each state with the event it returned, and a bar for its duration."""
    longest = max((entry.duration_ms for entry in turn.trace), default=0) or 1
    rows = [
        [
            Cell(entry.state.name, "red" if entry.error else "blue"),
            Cell(f"✗ {entry.error}" if entry.error else entry.event),
            Cell(f"{entry.duration_ms:.0f}"),
            Cell(tint="blue", bar=entry.duration_ms / longest),
        ]
        for entry in turn.trace
    ]
    return Table(title, ["state", "event", "ms", ""], rows)


def bars(title: str, values: Mapping[str, float], unit: str = "", up_to: float = 0) -> View:
    """Any named amounts, as bars. Charts with the same `up_to` have the same scale."""
    largest = max([up_to, *values.values()]) or 1
    rows = [
        [Cell(name), Cell(f"{value:g}"), Cell(tint="purple", bar=max(value, 0) / largest)]
        for name, value in values.items()
    ]
    return Table(title, ["", unit, ""], rows)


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
