"""The timeline: one lane for each part of the runtime, with time running down the page."""

from collections import Counter
from collections.abc import Iterator, Sequence

from nanocore.workbook.lab.draw.view import Cell, Table, View, clip
from nanocore.workbook.lab.evidence import Evidence, Lane, Moment

LANES: dict[Lane, str] = {
    "messages": "grey",
    "states": "blue",
    "model": "purple",
    "tools": "green",
    "events": "amber",
    "files": "teal",
}


def timeline(evidence: Evidence, *, turn: int | None = None, lanes: Sequence[str] = ()) -> View:
    """Read it like text: left to right, then down. A faint bar is something still going on.

    Give `turn`, counted from 1, or some `lanes` to draw only those.
    """
    moments = [moment for moment in evidence.timeline if turn in (None, moment.turn)]
    shown = [lane for lane in LANES if lane in (lanes or LANES)]
    numbered = turn is None and len(evidence.turns) > 1
    rows, last_time = [], None
    for first, cells in _rows(moments, shown):
        time = "" if first.seconds == last_time else f"{first.seconds * 1000:.0f}"
        number = [Cell(str(first.turn or ""), faint=True)] * numbered
        rows.append([Cell(time, faint=True), *number, *cells])
        last_time = first.seconds
    title = "Timeline" if turn is None else f"Timeline of turn {turn}"
    return Table(f"{title} (simulated time)", ["ms", *["turn"] * numbered, *shown], rows)


def _rows(moments: list[Moment], lanes: list[Lane]) -> Iterator[tuple[Moment, list[Cell]]]:
    """Moments share a row while they are simultaneous and each is further to the right."""
    going_on = Counter[Lane]()
    first, cells, column = None, list[Cell](), 0
    for moment in moments:
        if moment.edge == "crash":
            going_on.clear()
        if moment.text and moment.lane in lanes:
            index = lanes.index(moment.lane)
            same_row = first and (first.seconds, first.turn) == (moment.seconds, moment.turn)
            if not (same_row and index > column):
                if first:
                    yield first, cells
                first = moment
                cells = [
                    Cell("", LANES[lane], True) if going_on[lane] else Cell() for lane in lanes
                ]
            failed = "✗" in moment.text or moment.edge == "crash"
            text = clip(" ".join(moment.text.split()), 60)
            cells[index], column = Cell(text, "red" if failed else LANES[moment.lane]), index
        going_on[moment.lane] += (moment.edge == "begin") - (moment.edge == "end")
    if first:
        yield first, cells
