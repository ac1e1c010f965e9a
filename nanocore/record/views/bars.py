"""Views that are bar charts."""

from collections.abc import Mapping

from nanocore.record import Recorded, StateEnd, StateStart
from nanocore.record.views.view import Cell, Table, View


def trace(turn: Recorded, title: str | None = None, up_to: float = 0) -> View:
    """Each state with the event it returned, and a bar for its duration.

    Charts with the same `up_to`, in milliseconds, have the same scale.
    """
    record = turn.record
    ends = record.of(StateEnd)
    longest = max([up_to, *(end.duration_ms for end in ends)]) or 1
    rows = [
        [
            Cell(end.name, "red" if end.error else "blue"),
            Cell(f"✗ {end.error}" if end.error else end.event),
            Cell(f"{end.duration_ms:.0f}"),
            Cell(tint="blue", bar=end.duration_ms / longest),
        ]
        for end in ends
    ]
    tint, why = ("red", "✗ crashed") if record.outcome == "crashed" else ("grey", "not ended")
    for start in record.of(StateStart)[len(ends) :]:
        rows.append([Cell(start.name, tint), Cell(why), Cell(), Cell()])
    return Table(title or f"State trace ({record.time} time)", ["state", "event", "ms", ""], rows)


def bars(title: str, values: Mapping[str, float], unit: str = "", up_to: float = 0) -> View:
    """Any named amounts, as bars. Charts with the same `up_to` have the same scale."""
    largest = max([up_to, *values.values()]) or 1
    rows = [
        [Cell(name), Cell(_amount(value)), Cell(tint="purple", bar=max(value, 0) / largest)]
        for name, value in values.items()
    ]
    return Table(title, ["", unit, ""], rows)


def _amount(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 10_000 else f"{value:g}"
