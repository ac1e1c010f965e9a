"""What each moment says on a timeline, and in which lane."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Literal

from nanocore import record as kinds
from nanocore.providers.base import LLMResponse
from nanocore.record import Moment, Record

Lane = Literal["messages", "states", "model", "tools", "events", "files"]
Edge = Literal["begin", "end", "crash"] | None
TOOL_ENDS = {"finished": "ends", "raised": "✗ raises", "cancelled": "✗ is cut short"}


@dataclass(frozen=True)
class Mark:
    seconds: float
    turn: int  # Counted from 1. 0 is outside any turn.
    lane: Lane
    text: str
    edge: Edge = None
    moment: int = 0  # Its place in the record, counted from 1.
    parent: int = 0
    session: str = ""

    @property
    def is_failure(self) -> bool:
        return "✗" in self.text or self.edge == "crash"


def marks(record: Record) -> list[Mark]:
    return [
        Mark(moment.seconds, moment.turn, *said, number, moment.parent, moment.session)
        for number, moment in enumerate(record.moments, start=1)
        if (said := describe(moment))
    ]


def in_turns(record: Record) -> list[Mark]:
    """The marks, with each message in the turn that took it up.

    On a bus, a message is received outside any turn. It belongs to the turn that starts at once,
    or else to the first that puts it to the model.
    """
    waiting, started = defaultdict[str, dict[int, str]](dict), {0}
    turn_of: dict[int, int] = {}
    for number, moment in enumerate(record.moments, start=1):
        texts, taken = waiting[moment.session], []
        if isinstance(moment, kinds.Received) and not moment.turn:
            texts[number] = moment.text
        elif isinstance(moment, kinds.Request):
            asked = next((m.content for m in reversed(moment.messages) if m.role == "user"), "")
            taken = [at for at, text in texts.items() if f"\n{text}\n" in f"\n{asked}\n"]
        elif moment.turn not in started and number - 1 in texts:
            taken = [number - 1]
        started.add(moment.turn)
        for at in taken:
            turn_of[at] = moment.turn
            del texts[at]
    return [replace(m, turn=turn_of[m.moment]) if m.moment in turn_of else m for m in marks(record)]


def describe(moment: Moment) -> tuple[Lane, str, Edge] | None:
    match moment:
        case kinds.Received(text):
            return "messages", f"→ {text}", None
        case kinds.Sent("", failed):
            return "messages", "✗ fails, with no reply" if failed else "← (an empty reply)", None
        case kinds.Sent(text, failed):
            return "messages", f"{'✗' if failed else '←'} {text}", None
        case kinds.Note(text):
            return "messages", f"({text})", None
        case kinds.Crashed():
            return "messages", "CRASH", "crash"
        case kinds.StateStart(name):
            return "states", name, "begin"
        case kinds.StateEnd(error=error) if error:
            return "states", f"✗ {error}", "end"
        case kinds.StateEnd(last=last):
            return "states", "DONE" if last else "", "end"
        case kinds.Request(number, _, messages):
            noun = "message" if len(messages) == 1 else "messages"
            return "model", f"request {number}: {len(messages)} {noun}", "begin"
        case kinds.Response(_, reply):
            return "model", _answer(reply), "end"
        case kinds.Failure(_, None):
            return "model", "✗ no answer", "end"
        case kinds.Failure(_, error, status):
            return "model", f"✗ {status or 'connection'}: {error}", "end"
        case kinds.ToolStart(_, name):
            return "tools", f"{name} starts", "begin"
        case kinds.ToolEnd(_, name, _, outcome):
            return "tools", f"{name} {TOOL_ENDS[outcome]}", "end"
        case kinds.Event(name, fields):
            return "events", f"{name} {fields.get('status', '')}".strip(), None
        case kinds.Write(file, added):
            return "files", f"{file} + {', '.join(added)}" if added else f"{file} deleted", None
    return None


def _answer(reply: LLMResponse) -> str:
    cut = " (cut off)" if reply.finish_reason == "length" else ""
    if reply.tool_calls:
        return "calls " + ", ".join(call.name for call in reply.tool_calls) + cut
    return f"says “{reply.content}”{cut}"
