"""The timeline: one lane for each part of an agent, with time running down the page."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from nanocore.errors import NanocoreError
from nanocore.record import Event, Record, Recorded, StateEnd, ToolEnd, ToolStart
from nanocore.record.views.conversation import session
from nanocore.record.views.marks import Lane, Mark, in_turns, marks
from nanocore.record.views.view import Cell, Table, View, clip, stack

LANES: dict[Lane, str] = {
    "messages": "grey",
    "states": "blue",
    "model": "purple",
    "tools": "green",
    "events": "amber",
    "files": "teal",
}
FIRST_WRONG = "first wrong moment"
MARK_CHARS = 60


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
    chosen = marks(record) if turn is None else [m for m in in_turns(record) if m.turn == turn]
    if turn and not chosen:
        raise NanocoreError(f"There is no turn {turn}: this run has {len(record.turns)}.")
    title += "" if turn is None else f" of turn {turn}"
    reasons = {wrong: FIRST_WRONG} if wrong else {}
    return in_lanes(record, chosen, title, reasons, lanes=lanes, numbers=numbers)


def overview(evidence: Recorded) -> View:
    """The timeline, and then each session's file."""
    disk = evidence.record.disk
    return stack(timeline(evidence), *(session(disk, key) for key in disk.session_files))


def around(
    evidence: Recorded, moment: int, reason: str = FIRST_WRONG, before: int = 14, after: int = 3
) -> Table:
    """The timeline near one moment, in the record's own numbers, with the reason beside it."""
    record = evidence.record
    first, last = max(moment - before, 1), min(moment + after, len(record.moments))
    near = [mark for mark in marks(record) if first <= mark.moment <= last]
    title = f"Moments {first} to {last} of {len(record.moments)}"
    if len(sessions := {mark.session for mark in near} - {""}) == 1:
        title += f", in {sessions.pop()}"
    return in_lanes(record, with_moment(record, near, moment), title, {moment: reason})


def with_moment(record: Record, chosen: list[Mark], number: int) -> list[Mark]:
    """Add a mark for a moment that a timeline passes over, so that it can be pointed at."""
    if not 0 < number <= len(record.moments) or any(m.text for m in chosen if m.moment == number):
        return chosen
    moment = record.moments[number - 1]
    mark = Mark(moment.seconds, moment.turn, "files", "its files", None, number)
    if isinstance(moment, StateEnd):
        mark = replace(mark, lane="states", text=f"{moment.name} ends", edge="end")
    others = (other for other in chosen if other.moment != number)
    return sorted([*others, replace(mark, session=moment.session)], key=lambda m: m.moment)


def in_lanes(
    record: Record,
    chosen: list[Mark],
    title: str,
    wrong: Mapping[int, str],
    *,
    lanes: Sequence[str] = (),
    numbers: bool = True,
    whole: bool = False,
) -> Table:
    """Draw some of a record's marks. `whole` folds away under each what it has no room for."""

    def cell(mark: Mark) -> Cell:
        text = clip(" ".join(mark.text.split()), MARK_CHARS)
        text = f"#{mark.moment} {text}" if numbers else text
        more = _more(record, mark) if whole else ""
        if mark.moment in wrong:
            return Cell(f"{text}\n▲ {wrong[mark.moment]}", "red", more=more, moment=mark.moment)
        tint = "red" if mark.is_failure else LANES[mark.lane]
        return Cell(text, tint, more=more, moment=mark.moment)

    timed = record.time != "unknown"
    if not timed:  # Nor is it known how long anything went on.
        chosen = [replace(mark, edge=None) if mark.edge != "crash" else mark for mark in chosen]
    wanted = {
        "ms": timed,
        "turn": len({mark.turn for mark in chosen} - {0}) > 1,
        "session": len({mark.session for mark in chosen} - {""}) > 1,
    }
    margin, shown = [name for name in wanted if wanted[name]], _lanes(lanes, chosen)
    rows, last_time = [], None
    for first, slots in _rows(chosen, shown):
        turn = f"{first.turn} in {first.parent}" if first.parent else str(first.turn)
        place = {
            "ms": "" if _ms(first) == last_time else _ms(first),
            "turn": turn if first.turn else "",
            "session": clip(first.session, 30),
        }
        cells = (cell(slot) if isinstance(slot, Mark) else slot for slot in slots)
        rows.append([*(Cell(place[name], faint=True) for name in margin), *cells])
        last_time = _ms(first)
    title += f" ({record.time} time)" if timed else " (order only)"
    return Table(title, [*margin, *shown], rows)


def _lanes(named: Sequence[str], chosen: list[Mark]) -> list[Lane]:
    named = [named] if isinstance(named, str) else named
    if unknown := [name for name in named if name not in LANES]:
        raise NanocoreError(f"There is no lane {unknown[0]!r}. There are: {', '.join(LANES)}.")
    wanted = named or {mark.lane for mark in chosen}
    return [lane for lane in LANES if lane in wanted]


def _rows(chosen: list[Mark], lanes: list[Lane]) -> Iterator[tuple[Mark, list[Mark | Cell]]]:
    """Marks share a row while they are simultaneous and each is further to the right."""
    going_on, empty = Counter[Lane](), Cell()
    first, slots, column = None, list[Mark | Cell](), 0
    for mark in chosen:
        if mark.edge == "crash":
            going_on.clear()
        if mark.text and mark.lane in lanes:
            index = lanes.index(mark.lane)
            same_row = first and (_ms(first), first.turn) == (_ms(mark), mark.turn)
            if not (same_row and index > column):
                if first:
                    yield first, slots
                first = mark
                slots = [Cell("", LANES[lane], True) if going_on[lane] else empty for lane in lanes]
            slots[index], column = mark, index
        change = (mark.edge == "begin") - (mark.edge == "end")
        going_on[mark.lane] = max(going_on[mark.lane] + change, 0)  # It may have begun earlier.
    if first:
        yield first, slots


def _ms(mark: Mark) -> str:
    return f"{mark.seconds * 1000:.0f}"


def _more(record: Record, mark: Mark) -> str:
    match record.moments[mark.moment - 1]:
        case ToolStart(arguments=facts) | Event(fields=facts) if facts:
            return json.dumps(facts, ensure_ascii=False, default=str)
        case ToolEnd(result=result):
            return result
    return mark.text if len(mark.text) > MARK_CHARS else ""
