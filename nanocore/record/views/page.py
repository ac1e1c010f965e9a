"""The page for a record: one file, with nothing to fetch, that grows in step with the record.

Each text is in the HTML once. The script fills in what a request repeats, when it is opened.
"""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from string import Template

from nanocore.record import Crashed, Disk, Files, Record, StateStart
from nanocore.record.views.bars import trace
from nanocore.record.views.conversation import checkpoint, session, talk
from nanocore.record.views.marks import Mark, in_turns
from nanocore.record.views.requests import COLUMNS, Repeat, Sheet, sheets
from nanocore.record.views.timeline import around, in_lanes, with_moment
from nanocore.record.views.view import Cell, Several, Table, View, clip, escape, stack, table

STATIC = Path(__file__).with_name("static")
MAX_OPEN_MOMENTS = 120  # The timeline of a longer record starts folded.
MAX_OPEN_MESSAGES = 400
MAX_DETAILED = 3000  # In a longer record, only each turn's own timeline has these lanes:
INNER_LANES = ("states", "events", "files")

Lines = Sequence[tuple[str, str]]  # Each a label and its text.


@dataclass(frozen=True)
class Flag:
    """A finding, as a page shows it."""

    label: str
    moment: int | None  # Counted from 1.
    reason: str
    before: Lines = ()  # Shown before the moments around it, such as the steps that led there.
    after: Lines = ()


@dataclass(frozen=True)
class Section:
    heading: str
    record: Record
    flags: Sequence[Flag] = ()
    for_turns: Mapping[int, View] = field(default_factory=dict)  # More to show in a turn.
    last: Sequence[View] = ()


def link(section: int, moment: int | None = None) -> str:
    """For a `Cell` of the overview: the section with this index, or one of its moments."""
    return f"s{section}-moment-{moment}" if moment else f"s{section}-top"


def record_page(
    title: str, subtitle: str, sections: Sequence[Section], overview: View | None = None
) -> str:
    """Among several sections, those with no flags start folded."""
    body = [_Writer("").view(overview, "list")] if overview else []
    for index, section in enumerate(sections):
        content = "".join(_Writer(f"s{index}-", section.flags).section(section))
        if section.heading:
            is_open = " open" if section.flags or len(sections) == 1 else ""
            heading = f"<summary><h2>{escape(section.heading)}</h2></summary>"
            content = f'<details id="{link(index)}"{is_open}>{heading}{content}</details>'
        body.append(f"\n<section>{content}</section>")
    script = static("page.js")
    return Template(static("page.html")).substitute(
        title=escape(title),
        subtitle=escape(subtitle),
        body="".join(body),
        style=static("base.css") + static("page.css"),
        script=script,
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def static(name: str) -> str:
    return (STATIC / name).read_text(encoding="utf-8")


class _Writer:
    """Writes one section. Where a moment is first written is its place, and the rest link there."""

    def __init__(self, prefix: str, flags: Sequence[Flag] = ()) -> None:
        self._prefix, self._placed, self._is_long = prefix, set[int](), False
        self._wrong: dict[int, str] = {}
        for flag in flags:
            if flag.moment:
                others = f"{self._wrong[flag.moment]}\n▲ " if flag.moment in self._wrong else ""
                self._wrong[flag.moment] = others + flag.reason

    def section(self, section: Section) -> Iterator[str]:
        record, every = section.record, in_turns(section.record)
        for moment in self._wrong:
            every = with_moment(record, every, moment)
        self._is_long = len(every) > MAX_DETAILED
        # In this order, a moment's place is where most can be read of it.
        files, turns = list(self._files(record)), list(self._turns(section, every))
        if self._is_long:
            every = [mark for mark in every if not mark.turn or mark.lane not in INNER_LANES]
        lanes = in_lanes(record, every, "Timeline", self._wrong, whole=True)
        is_open = not (self._wrong or self._is_long) and len(every) <= MAX_OPEN_MOMENTS
        timeline = self._fold(lanes.title, self._packed(self._table(lanes)), is_open)
        for flag in section.flags:
            yield self._flag(record, flag)
        if (said := talk(record, "Messages", self._wrong)).rows:
            is_open = not section.flags and len(said.rows) <= MAX_OPEN_MESSAGES
            yield self._fold(f"Messages ({len(said.rows)})", self._table(said, "talk"), is_open)
        yield from [timeline, *turns, *files] if every else files
        yield from (self._fold(view.title, self.view(view)) for view in section.last)

    def _flag(self, record: Record, flag: Flag) -> str:
        where = window = ""
        if flag.moment and flag.moment <= len(record.moments):
            where = f', at <a href="#{self._prefix}moment-{flag.moment}">#{flag.moment}</a>'
            window = self.view(around(record, flag.moment, flag.reason), "lanes")
        said = _lines([*flag.before, ("Reason", flag.reason)]) + window + _lines(flag.after)
        return f'\n<div class="flag"><h3>✗ {escape(flag.label)}{where}</h3>{said}</div>'

    def _turns(self, section: Section, every: list[Mark]) -> Iterator[str]:
        record = section.record
        asked, marks = defaultdict[int, list[str]](list), defaultdict[int, list[Mark]](list)
        for sheet in sheets(record):
            asked[sheet.request.turn].append(self._request(sheet))
        for mark in every:
            marks[mark.turn].append(mark)
        for number, turn in record.turns.items():
            first = turn.moments[0]
            facts = [f"Turn {number}", first.session and f"in {first.session}"]
            facts.append(f"inside turn {first.parent}" if first.parent else "")
            facts.append(turn.outcome if record.time != "unknown" else "")
            question = next((m.text for m in marks[number] if m.text.startswith("→")), "")
            lanes = in_lanes(record, marks[number], "Timeline", self._wrong, whole=True)
            more = [trace(turn)] if turn.of(StateStart) else []
            more += [section.for_turns[number]] if number in section.for_turns else []
            content = self._packed(self.view(lanes, "lanes")) + "".join(asked[number])
            content += self._packed(self.view(stack(*more)))
            heading = f"{', '.join(filter(None, facts))} {clip(question, 80)}"
            yield self._fold(heading, content, id=f"turn-{number}")
        yield from asked[0]

    def _request(self, sheet: Sheet) -> str:
        rows = []
        for part in sheet.parts:
            if isinstance(part, Repeat):
                *before, pointer, notes = part.pointer()
                cells = [*before, Cell(pointer.text, link=f"moment-{part.of.moment}"), notes]
                span = f"{part.span.start} {part.span.stop} {part.change}"
                rows.append(self._row(cells, f' data-repeat="{span}"'))
            else:
                rows.append(self._row(part, ' class="sent"'))
        content = _table(COLUMNS, [*rows, *map(self._row, sheet.ending)], "request")
        return self._place(sheet.moment, sheet.title, content)

    def _files(self, record: Record) -> Iterator[str]:
        crashes = 0
        for number, moment in enumerate(record.moments, start=1):
            if isinstance(moment, Crashed):
                crashes += 1
                yield self._fold(f"Files at crash {crashes}", self.view(_disk(moment.disk)))
            elif isinstance(moment, Files):
                when = "the end" if moment.disk is record.disk else "the start"
                yield self._place(number, f"Files at {when}", self.view(_disk(moment.disk)))

    def _place(self, moment: int, heading: str, content: str) -> str:
        self._placed.add(moment)
        if moment in self._wrong:
            content = f'<p class="red prose">▲ {escape(self._wrong[moment])}</p>{content}'
        return self._fold(heading, content, id=f"moment-{moment}")

    def _packed(self, content: str) -> str:
        """A browser that runs scripts leaves this unparsed, and ours unpacks what is wanted."""
        return f"<noscript>{content}</noscript>" if self._is_long else content

    def _fold(self, heading: str, content: str, is_open: bool = False, id: str = "") -> str:
        attributes = (f' id="{self._prefix}{id}"' if id else "") + (" open" if is_open else "")
        return f"\n<details{attributes}><summary>{escape(heading)}</summary>{content}</details>"

    def view(self, view: View, kind: str = "plain") -> str:
        """With classes in place of a notebook's inline styles, which take ten times the space."""
        if isinstance(view, Several):
            return "".join(self.view(each, kind) for each in view.views)
        if isinstance(view, Table):
            return f'<p class="caption">{escape(view.title)}</p>{self._table(view, kind)}'
        return view.html()

    def _table(self, view: Table, kind: str = "lanes") -> str:
        return _table(view.columns, [self._row(row) for row in view.rows], kind)

    def _row(self, cells: Sequence[Cell], attributes: str = "") -> str:
        return f"\n<tr{attributes}>{''.join(map(self._cell, cells))}</tr>"

    def _cell(self, cell: Cell) -> str:
        if cell.bar is not None:
            return f'<td><meter value="{cell.bar:.3f}"></meter>'
        content, target = cell.text and escape(cell.text), cell.link
        classes = f"{cell.tint or ''} {'faint' if cell.faint else ''}".strip()
        attributes = f' class="{classes}"' if classes else ""
        if cell.moment in self._placed:
            target = f"moment-{cell.moment}"
        elif cell.moment:
            self._placed.add(cell.moment)
            attributes += f' id="{self._prefix}moment-{cell.moment}"'
        if target:
            content = f'<a href="#{self._prefix}{target}">{content}</a>'
        elif cell.more:
            content = f"<details><summary>{content}</summary>{escape(cell.more)}</details>"
        return f"<td{attributes}>{content}"


def _table(columns: Sequence[str], rows: list[str], kind: str) -> str:
    head = "".join(f"<th>{escape(name)}" for name in columns)
    if kind == "lanes":  # A phone has no heading to say what these numbers are.
        kind = " ".join([kind, *(name for name in ("ms", "turn") if name in columns)])
    return f'<div class="{kind}"><table><thead><tr>{head}<tbody>{"".join(rows)}</table></div>'


def _lines(lines: Lines) -> str:
    pairs = (f"<dt>{escape(label)}</dt><dd>{escape(text)}</dd>" for label, text in lines if text)
    return f"<dl>{''.join(pairs)}</dl>"


def _disk(disk: Disk) -> View:
    if not disk.session_files:  # Another agent's files, whose format we do not know.
        sizes = ([name, len(content)] for name, content in disk.files.items())
        return table("Files", ["path", "bytes"], sizes)
    views = [session(disk, key) for key in disk.session_files]
    keys = filter(disk.checkpoint, disk.session_files)
    return stack(*views, *(checkpoint(disk, key, f"Checkpoint of {key}") for key in keys))
