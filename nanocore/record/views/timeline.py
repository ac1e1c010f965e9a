"""The timeline: one lane for each part of an agent, with time running down the page."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from nanocore.errors import NanocoreError
from nanocore.record import Recorded
from nanocore.record.views.marks import Lane, Mark, marks
from nanocore.record.views.view import Cell, Table, View, clip

LANES: dict[Lane, str] = {
    "messages": "grey",
    "states": "blue",
    "model": "purple",
    "tools": "green",
    "events": "amber",
    "files": "teal",
}


def timeline(
    evidence: Recorded,
    *,
    turn: int | None = None,
    lanes: Sequence[str] = (),
    numbers: bool = False,
    wrong: int | None = None,
    title: str = "Timeline",
) -> View:
    """Read it like text: left to right, then down. A faint bar is something still going on.

    Give `turn`, counted from 1, or some `lanes` to draw only those. `numbers` shows each moment's
    place in the record, counted from 1, and `wrong` points at the moment with that number.
    """
    record = evidence.record
    every = marks(record)
    chosen = [mark for mark in every if turn in (None, mark.turn)]
    if turn and not chosen:
        raise NanocoreError(f"There is no turn {turn}: this run has {len(record.turns)}.")
    if record.time == "unknown":  # Nor is it known how long anything went on.
        chosen = [replace(mark, edge=None) if mark.edge != "crash" else mark for mark in chosen]
    shown = _lanes(lanes, chosen)
    timed = record.time != "unknown"
    turns = turn is None and max((mark.turn for mark in every), default=0) > 1
    margin = [name for name, wanted in (("ms", timed), ("turn", turns)) if wanted]
    rows, last_time = [], None
    for first, cells in _rows(chosen, shown, numbers, wrong):
        time = "" if _ms(first) == last_time else _ms(first)
        whose = f"{first.turn} in {first.parent}" if first.parent and first.turn else first.turn
        texts = {"ms": time, "turn": str(whose or "")}
        rows.append([Cell(texts[name], faint=True) for name in margin] + cells)
        last_time = _ms(first)
    title += "" if turn is None else f" of turn {turn}"
    title += f" ({record.time} time)" if timed else " (order only)"
    return Table(title, [*margin, *shown], rows)


def _lanes(named: Sequence[str], chosen: list[Mark]) -> list[Lane]:
    named = [named] if isinstance(named, str) else named
    if unknown := [name for name in named if name not in LANES]:
        raise NanocoreError(f"There is no lane {unknown[0]!r}. There are: {', '.join(LANES)}.")
    wanted = named or {mark.lane for mark in chosen}
    return [lane for lane in LANES if lane in wanted]


def _rows(
    chosen: list[Mark], lanes: list[Lane], numbers: bool, wrong: int | None
) -> Iterator[tuple[Mark, list[Cell]]]:
    """Marks share a row while they are simultaneous and each is further to the right."""
    going_on = Counter[Lane]()
    first, cells, column = None, list[Cell](), 0
    for mark in chosen:
        if mark.edge == "crash":
            going_on.clear()
        if mark.text and mark.lane in lanes:
            index = lanes.index(mark.lane)
            same_row = first and (_ms(first), first.turn) == (_ms(mark), mark.turn)
            if not (same_row and index > column):
                if first:
                    yield first, cells
                first = mark
                cells = [
                    Cell("", LANES[lane], True) if going_on[lane] else Cell() for lane in lanes
                ]
            cells[index], column = _cell(mark, numbers, mark.moment == wrong), index
        going_on[mark.lane] += (mark.edge == "begin") - (mark.edge == "end")
    if first:
        yield first, cells


def _ms(mark: Mark) -> str:
    return f"{mark.seconds * 1000:.0f}"


def _cell(mark: Mark, numbered: bool, is_wrong: bool) -> Cell:
    failed = is_wrong or "✗" in mark.text or mark.edge == "crash"
    text = (f"#{mark.moment} " if numbered else "") + clip(" ".join(mark.text.split()), 60)
    text += "\n▲ first wrong moment" if is_wrong else ""
    return Cell(text, "red" if failed else LANES[mark.lane])
