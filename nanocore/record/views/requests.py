"""What the model was sent, with nothing cut, and what it answered."""

import json

from nanocore.messages import AssistantMessage, Json
from nanocore.record import Failure, Record, Recorded, Request, Response
from nanocore.record.repeats import Shortener
from nanocore.record.views.conversation import message_cells
from nanocore.record.views.view import Cell, Table, View, stack

SHORT = 200  # Characters. One message up to this length is shown again rather than pointed at.
DRAWN = {"model", "messages", "input", "system", "instructions", "tools"}  # Of a request's body.


def requests(evidence: Recorded, *numbers: int) -> View:
    """Every request, or those with these numbers. What an earlier one had is pointed at."""
    return stack(*(view for _, view in each_request(evidence.record, *numbers)))


def each_request(record: Record, *numbers: int) -> list[tuple[Request, View]]:
    answers = {m.number: m for m in record.moments if isinstance(m, Response | Failure)}
    shortener, drawn = Shortener(), list[tuple[Request, View]]()
    lists: dict[int, int] = {}  # The request that each of the shortener's lists came from.
    tools_first_in: dict[str, int] = {}
    for request in record.of(Request):
        if numbers and request.number not in numbers:
            continue
        list_number, *parts = shortener.shorten(request.messages) or [0]
        lists[list_number] = request.number
        rows = _messages(request, parts, lists) + _tools(request, tools_first_in)
        if options := {name: v for name, v in request.body.items() if name not in DRAWN}:
            rows.append([Cell(), Cell("options", "grey"), Cell(_json(options)), Cell()])
        if answer := answers.get(request.number):
            rows.append([Cell("←", faint=True), *_answer(answer)])
        title = f"Request {request.number}, to {request.model}"
        title += ", streamed" if request.stream else ""
        drawn.append((request, Table(title, ["", "role", "content", "notes"], rows)))
    return drawn


def _messages(request: Request, parts: list[Json], lists: dict[int, int]) -> list[list[Cell]]:
    rows, at = [], 0
    for part in parts:
        earlier, start, stop = part.get("same", (0, 0, 1))
        message, length = request.messages[at], stop - start
        if earlier and (length > 1 or len(message.content) > SHORT):
            same = f"as {_span(start, length)} of request {lists[earlier]}"
            rows.append([Cell(text, faint=True) for text in (_span(at, length), "", same, "")])
        else:
            rows.append([Cell(str(at), faint=True), *message_cells(message, whole=True)])
        at += length
    return rows


def _tools(request: Request, first_in: dict[str, int]) -> list[list[Cell]]:
    if not request.tools:
        return []
    first = first_in.setdefault(_json(request.tools), request.number)
    if first != request.number:
        return [[Cell(text, faint=True) for text in ("", "tools", f"as in request {first}", "")]]
    definitions = (_json(tool.get("function", tool)) for tool in request.tools)
    return [[Cell(), Cell("offers", "amber"), Cell(text), Cell()] for text in definitions]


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
