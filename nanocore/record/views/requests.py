"""What the model was sent, with nothing cut, what had changed in it, and what it answered."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from difflib import SequenceMatcher

from nanocore.errors import NanocoreError
from nanocore.messages import AssistantMessage
from nanocore.record import Failure, Record, Recorded, Request, Response
from nanocore.record.views.conversation import message_cells
from nanocore.record.views.view import Cell, Table, View, stack

COLUMNS = ["", "role", "content", "notes"]
SHORT = 200  # Characters. One message up to this length is shown again rather than pointed at.
MAX_FOLDED = 30  # Requests. To fold each one's history into it takes quadratic space.
DRAWN = {"model", "messages", "input", "system", "instructions", "tools"}  # Of a request's body.

Row = list[Cell]


@dataclass(frozen=True)
class Repeat:
    """Rows of an earlier request. A request's rows are its messages and then its tools."""

    of: "Sheet"
    span: range
    change: str  # "same", "new" or "dropped". A session's first request has no changes.
    at: int  # Where they are in the later request.

    def pointer(self) -> Row:
        source = f"of request {self.of.request.number}"
        if self.span.start >= len(self.of.request.messages):
            texts = self.change, "offers", f"the tools {source}"
        elif self.change == "dropped":
            texts = self.change, "", f"{_span(self.span.start, len(self.span))} {source}"
        else:
            place = f"{_span(self.at, len(self.span))} {self.change}".strip()
            texts = place, "", f"as {_span(self.span.start, len(self.span))} {source}"
        return [Cell(text, faint=True) for text in (*texts, "")]

    def rows(self) -> Iterator[Row]:
        for at, index in enumerate(self.span, self.at):
            place, role, *rest = _row(self.of.request, index, "")
            label = f"{at} {self.change}" if place.text else self.change
            role = replace(role, faint=self.change == "same")
            yield [Cell(label.strip(), faint=True), role, *rest]


@dataclass(frozen=True, eq=False, repr=False)
class Sheet:
    """One request as it is drawn."""

    request: Request
    moment: int
    title: str
    parts: list[Row | Repeat]
    ending: list[Row]  # Its options and its answer.

    def table(self, *, whole: bool = False, folded: bool = False) -> Table:
        rows = list[Row]()
        for part in self.parts:
            if not isinstance(part, Repeat):
                rows.append(part)
            elif whole and part.change != "dropped":
                rows += part.rows()
            else:
                rows.append(pointer := part.pointer())
                if folded or whole:
                    lines = (" ".join(cell.text for cell in row[1:]) for row in part.rows())
                    pointer[2] = Cell(pointer[2].text, more="\n".join(lines))
        return Table(self.title, COLUMNS, rows + self.ending)


def requests(evidence: Recorded, *numbers: int) -> View:
    """The requests with these numbers, whole. Or all, with what each repeats folded away."""
    every = list(sheets(evidence.record))
    if missing := set(numbers) - {sheet.request.number for sheet in every}:
        raise NanocoreError(f"There is no request {missing.pop()}: this run has {len(every)}.")
    if numbers:
        return stack(*(s.table(whole=True) for s in every if s.request.number in numbers))
    return stack(*(sheet.table(folded=len(every) <= MAX_FOLDED) for sheet in every))


def sheets(record: Record) -> Iterator[Sheet]:
    """Each request, as what it changes in the one before. Together they take linear space."""
    answers = {m.number: m for m in record.moments if isinstance(m, Response | Failure)}
    first_in: dict[int | str, tuple[Sheet, int]] = {}  # Of a long message, or a list of tools.
    drawn: dict[int, Sheet] = {}
    for moment, request, keys, earlier, changes in _compared(record):
        title = f"Request {request.number}, #{moment}, to {request.model}"
        title += ", streamed" if request.stream else ""
        if earlier:
            title += f". Since request {drawn[earlier].request.number}: {_counted(changes)}"
        sheet = drawn[moment] = Sheet(request, moment, title, [], [])
        new = "new" if earlier else ""
        for change, old, span in changes:
            if old:
                sheet.parts.append(Repeat(drawn[earlier], old, change, span.start))
                continue
            for at in span:
                where, index = first_in.setdefault(keys[at], (sheet, at))
                if where is sheet or len(request.messages[at].content) <= SHORT:
                    sheet.parts.append(_row(request, at, new))
                else:
                    sheet.parts.append(Repeat(where, range(index, index + 1), new, at))
        if request.tools:
            if earlier and drawn[earlier].request.tools == request.tools:
                new = "same"
            at = len(request.messages)
            where, index = first_in.setdefault(_json(request.tools), (sheet, at))
            span = range(index, index + len(request.tools))
            offered = (_row(request, each, new) for each in span)
            sheet.parts.extend(offered if where is sheet else [Repeat(where, span, new, at)])
        if options := {name: v for name, v in request.body.items() if name not in DRAWN}:
            sheet.ending.append([Cell(), Cell("options", "grey"), Cell(_json(options)), Cell()])
        if answer := answers.get(request.number):
            sheet.ending.append([Cell("←", faint=True), *_answer(answer)])
        yield sheet


Change = tuple[str, range, range]  # What happened, to which earlier messages and which later ones.


def _compared(record: Record) -> Iterator[tuple[int, Request, list[int], int, list[Change]]]:
    """Each request's moment, a key for each message, the moment before it, and the changes.

    The one before is that of its session with which it shares most. So a request for a summary is
    passed over, and so is another chat's in a record that knows no sessions.
    """
    by_text, by_id, keys_of = dict[str, int](), dict[int, int](), {0: list[int]()}
    holders, last = defaultdict[str, dict[int, int]](dict), dict[str, int]()
    for moment, request in enumerate(record.moments, start=1):
        if not isinstance(request, Request):
            continue
        for message in request.messages:
            if id(message) not in by_id:  # The same object comes again and again.
                by_id[id(message)] = by_text.setdefault(repr(message), len(by_text))
        keys = keys_of[moment] = [by_id[id(message)] for message in request.messages]
        holder = holders[request.session]
        shared = Counter(filter(None, map(holder.get, set(keys))))
        earlier = max(shared, key=lambda m: (shared[m], m), default=last.get(request.session, 0))
        yield moment, request, keys, earlier, list(_changes(keys_of[earlier], keys))
        holder.update(dict.fromkeys(keys, moment))
        last[request.session] = moment


def _changes(old: list[int], new: list[int]) -> Iterator[Change]:
    # Most requests only add to the last, and that is much quicker to see.
    same = len(old) if new[: len(old)] == old else 0
    if same:
        yield "same", range(same), range(same)
    for tag, *ends in SequenceMatcher(None, old[same:], new[same:]).get_opcodes():
        start, stop, first, last = (same + end for end in ends)
        if stop > start:
            yield "same" if tag == "equal" else "dropped", range(start, stop), range(first, last)
        if last > first and tag != "equal":
            yield "new", range(0), range(first, last)


def _counted(changes: list[Change]) -> str:
    counts = Counter[str]()
    for change, old, new in changes:
        counts[change] += len(old or new)
    return ", ".join(f"{count} {change}" for change, count in counts.items()) or "no messages"


def _row(request: Request, at: int, change: str) -> Row:
    if at < len(request.messages):
        place = Cell(f"{at} {change}".strip(), faint=not change)
        return [place, *message_cells(request.messages[at], whole=True)]
    tool = request.tools[at - len(request.messages)]
    return [Cell(change), Cell("offers", "amber"), Cell(_json(tool.get("function", tool))), Cell()]


def _answer(answer: Response | Failure) -> list[Cell]:
    if isinstance(answer, Response):
        reply = answer.reply
        message = AssistantMessage(reply.content, reply.tool_calls, reply.reasoning_content)
        return message_cells(message, f"finish_reason {reply.finish_reason}", whole=True)
    facts = {name: vars(answer)[name] for name in ("status", "code", "retry_after", "shown")}
    notes = "\n".join(f"{name} {value}" for name, value in facts.items() if value)
    return [Cell("failure", "red"), Cell(answer.error or "no answer"), Cell(notes)]


def _span(start: int, length: int) -> str:
    return f"{start}-{start + length - 1}" if length > 1 else str(start)


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
