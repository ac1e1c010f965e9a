"""Joins each call of the model's to the runs of its tool, and to the result that was sent back."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, islice
from typing import TYPE_CHECKING

from nanocore.audit.properties.text import words
from nanocore.messages import AssistantMessage, Json, Message, ToolCall, ToolMessage
from nanocore.providers.wire import pick
from nanocore.record import Request, Response, ToolEnd, ToolStart

if TYPE_CHECKING:
    from nanocore.audit.properties.run import Exchange, Run

RECENT_CALLS = 200  # Of a session. A run is matched with one of these.
YES_AND_NO = {"yes": "true", "no": "false", "1.0": "true", "0.0": "false"}


@dataclass(eq=False)
class ToolUse:
    start: ToolStart
    end: ToolEnd | None
    call: "Call | None" = None  # None if the model made no such call.
    nearest: "Call | None" = None  # In that case, its latest call.


@dataclass(eq=False)
class Call:
    made: ToolCall
    exchange: "Exchange"
    response: Response
    is_complete: bool
    uses: list[ToolUse] = field(default_factory=list)
    result: str | None = None  # As the model was first told it.
    result_in: Request | None = None
    sent_back: Json | str | None = None  # The call's arguments, in that request.

    @property
    def name(self) -> str:
        return self.made.name

    @property
    def is_well_formed(self) -> bool:
        """It names a tool that was offered, with an object of arguments, in a whole reply."""
        offered = schemas(self.exchange.request.tools)
        is_object = isinstance(self.made.arguments, dict)
        return self.response.reply.wants_tools and is_object and self.name in offered

    @property
    def arguments(self) -> Json:
        """Empty if the model wrote no JSON object."""
        return self.made.arguments if isinstance(self.made.arguments, dict) else {}


def join_calls(run: "Run") -> tuple[list[Call], list[ToolUse]]:
    exchanges = {exchange.request.number: exchange for exchange in run.exchanges}
    ends = {end.number: end for end in run.of(ToolEnd)}
    calls, uses = list[Call](), list[ToolUse]()
    recent = defaultdict[str, deque[Call]](lambda: deque(maxlen=RECENT_CALLS))
    waiting: dict[str, list[Call]] = {}  # For their results, by chat.
    for moment in run.record.moments:
        match moment:
            case Request() if (asked := exchanges[moment.number]).is_main:
                _find_results(asked, waiting.get(asked.chat, []))
            case Response(number, reply) if reply.tool_calls and number in exchanges:
                # A limit that cuts a reply can only have cut its last call.
                asked, last = exchanges[number], reply.tool_calls[-1]
                made = [
                    Call(call, asked, moment, reply.wants_tools or call is not last)
                    for call in reply.tool_calls
                ]
                calls += made
                recent[moment.session].extendleft(reversed(made))
                if asked.is_main:
                    waiting[asked.chat] = made
            case ToolStart():
                uses.append(use := ToolUse(moment, ends.get(moment.number)))
                _find_call(use, recent[moment.session])
    return calls, uses


def calls_by_exchange(run: "Run") -> dict["Exchange", list[Call]]:
    return {each: [*calls] for each, calls in groupby(run.calls, lambda call: call.exchange)}


def schemas(offered: Sequence[Json]) -> dict[str, Json]:
    """Each tool's parameters, by its name."""
    functions = (pick(definition, "function", dict) for definition in offered)
    return {pick(each, "name", str): pick(each, "parameters", dict) for each in functions}


def _find_call(use: ToolUse, recent: deque[Call]) -> None:
    for call in recent:
        if use.call and call.response is not use.call.response:
            break
        is_better = not use.call or len(call.uses) < len(use.call.uses)  # A reply can ask twice.
        if is_better and _fits(call, use.start):
            use.call = call
    if use.call:
        use.call.uses.append(use)
    elif recent:
        use.nearest = next((c for c in recent if use.start.name in c.name), recent[0])


def _fits(call: Call, start: ToolStart) -> bool:
    """An agent may rename a tool, add arguments, drop unknown ones, and mend broken JSON."""
    offered = schemas(call.exchange.request.tools)
    if start.name != call.name and start.name in offered:
        return False
    if isinstance(call.made.arguments, str):
        given = " ".join(f"{name} {value}" for name, value in start.arguments.items())
        return words(given).lower().startswith(words(call.made.arguments).lower())
    known = offered.get(call.name, {}).get("properties")
    wanted = call.arguments if "arguments" in start.arguments else _unwrapped(call.arguments)
    return all(
        _is_same(value, start.arguments.get(name))
        for name, value in wanted.items()
        if value is not None and (not known or name in known)
    )


def _unwrapped(arguments: Json) -> Json:
    inner = arguments.get("arguments")
    return inner if len(arguments) == 1 and isinstance(inner, dict) else arguments


def _is_same(written: object, given: object) -> bool:
    """A conversion, such as from "21" to 21, changes nothing."""
    if isinstance(written, dict) and isinstance(given, dict):
        return all(v is None or _is_same(v, given.get(name)) for name, v in written.items())
    if isinstance(written, list) and isinstance(given, list):
        return len(written) == len(given) and all(map(_is_same, written, given))
    if isinstance(given, dict | list):  # The model wrote it as a string of JSON.
        return words(str(written)).lower() == words(str(given)).lower()
    return written == given or _plain(written) == _plain(given)


def _plain(value: object) -> str:
    try:
        text = str(float(str(value)))
    except ValueError:
        text = str(value).strip().lower()
    return YES_AND_NO.get(text, text)


def _find_results(exchange: "Exchange", waiting: list[Call]) -> None:
    """An agent may give a call an id of its own, so the arguments count for more."""
    if not waiting:
        return
    pairs = list(islice(_latest_results(exchange.new), len(waiting)))[::-1]
    for call in list(waiting):
        alike = [pair for pair in pairs if pair[0].arguments == call.made.arguments]
        same_id = [pair for pair in alike or pairs if pair[0].id == call.made.id]
        if isinstance(call.made.arguments, str):  # Broken ones may have been replaced as well.
            alike = [
                p
                for p in pairs
                if all(p[0].arguments != c.arguments for c in waiting if c is not call)
            ]
        if found := same_id or alike:
            pairs.remove(found[0])
            call.sent_back, call.result = found[0][0].arguments, found[0][1]
        elif exchange.turn and exchange.turn is call.exchange.turn and not exchange.turn.overlaps:
            # Some agents give all results in a user's message, as "Observation: ...".
            roles = {message.role for message in exchange.request.messages[-10:]}
            if "tool" not in roles and exchange.kept >= len(call.exchange.request.messages):
                call.result = "\n".join(m.content for m in exchange.new if m.role == "user") or None
        if call.result is not None:
            call.result_in = exchange.request
            waiting.remove(call)


def _latest_results(messages: tuple[Message, ...]) -> Iterator[tuple[ToolCall, str]]:
    """Each call with its result, from the last to the first."""
    results = defaultdict[str, list[str]](list)
    for message in reversed(messages):
        if isinstance(message, ToolMessage):
            results[message.tool_call_id].append(message.content)
        elif isinstance(message, AssistantMessage):
            answered = (call for call in reversed(message.tool_calls) if results[call.id])
            yield from ((call, results[call.id].pop(0)) for call in answered)
