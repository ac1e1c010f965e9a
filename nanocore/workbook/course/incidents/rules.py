"""What a runtime promises, as judges of any record. Nothing here knows of a fault.

Where `nanocore audit` has the same rule it has the same name. Its judges each need their own
scenario, though, and these must read whatever a learner writes.
"""

import json
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import TypeVar

from nanocore.agent.commands import Command, parse_command
from nanocore.agent.compaction import INSTRUCTION
from nanocore.messages import AssistantMessage, Message, estimate_tokens, from_dict
from nanocore.pairing import find_faults, repair
from nanocore.providers.retry import RETRY_DELAYS
from nanocore.record import (
    Crashed,
    Event,
    Failure,
    Files,
    Moment,
    Received,
    Record,
    Request,
    Response,
    Sent,
    StateEnd,
    StateStart,
    ToolEnd,
    ToolStart,
)
from nanocore.record.views.view import clip

M = TypeVar("M", bound=Moment)


@dataclass(frozen=True)
class Breach:
    moment: int  # Its place in the record, counted from 1.
    chat: str
    why: str
    also: tuple[int, ...] = ()  # Moments that are as fair an answer.


Judge = Callable[[Record], Iterator[Breach]]


@dataclass(frozen=True)
class Promise:
    wording: str
    shows_at: str
    judge: Judge


def breaches(record: Record) -> dict[str, list[Breach]]:
    """Each rule that is broken, with every place where it is, in order."""
    found = {name: sorted(r.judge(record), key=lambda b: b.moment) for name, r in RULES.items()}
    return {name: each for name, each in found.items() if each}


def _numbered(record: Record, kind: type[M]) -> Iterator[tuple[int, M]]:
    return ((n, m) for n, m in enumerate(record.moments, start=1) if isinstance(m, kind))


def _is_for_a_summary(request: Request) -> bool:
    return request.messages[0] == INSTRUCTION


def _is(command: str, moment: Moment) -> bool:
    return isinstance(moment, Received) and parse_command(moment.text) == Command(command)


# What a request holds


@dataclass(frozen=True)
class _Said:
    chat: str
    turn: int  # 0 if it was stored before the record began.
    role: str
    text: str

    def __str__(self) -> str:
        return f"“{clip(self.text, 60)}”"


def _paragraphs(role: str, text: str) -> list[tuple[str, str]]:
    """Messages that follow one another are joined by a blank line, which this undoes."""
    return [(role, part.strip()) for part in text.split("\n\n") if part.strip()]


def _pieces(request: Request) -> list[tuple[str, str]]:
    return [piece for m in request.messages[1:] for piece in _paragraphs(m.role, m.content)]


def _said_at(moment: Moment) -> Iterator[_Said]:
    found: list[tuple[str, str, str]] = []
    match moment:
        case Received(text) if not parse_command(text):
            found = [(moment.session, "user", text)]
        case Response(_, reply):
            found = [(moment.session, "assistant", reply.content)]
        case ToolEnd(result=result, outcome="finished"):
            found = [(moment.session, "tool", result)]
        case Files(disk):
            found = [
                (chat, message.role, message.content)
                for chat in disk.session_files
                for message in repair(list(_messages(disk.session(chat))))
            ]
    for chat, role, text in found:
        yield from (_Said(chat, moment.turn, *piece) for piece in _paragraphs(role, text))


def _messages(records: list[dict[str, object]]) -> Iterator[Message]:
    for record in records:
        try:
            yield from [] if record.get("_command") else [from_dict(record)]
        except ValueError:
            continue


def _with_what_was_said(record: Record) -> Iterator[tuple[int, Request, list[_Said]]]:
    said: list[_Said] = []
    for number, moment in enumerate(record.moments, start=1):
        said += _said_at(moment)
        if isinstance(moment, Request) and not _is_for_a_summary(moment):
            yield number, moment, said


def valid_request(record: Record) -> Iterator[Breach]:
    for number, request in _numbered(record, Request):
        for index, fault in find_faults(request.messages)[:1]:
            yield Breach(number, request.session, f"Message {index} of the request {fault}.")


def separate_sessions(record: Record) -> Iterator[Breach]:
    for number, request, said in _with_what_was_said(record):
        own = {(each.role, each.text) for each in said if each.chat == request.session}
        foreign = set(_pieces(request)) - own
        if stray := next((each for each in said if (each.role, each.text) in foreign), None):
            yield Breach(number, request.session, f"{stray} was said in {stray.chat}.")


def once_only(record: Record) -> Iterator[Breach]:
    for number, request, said in _with_what_was_said(record):
        own = [each for each in said if each.chat == request.session]
        surplus = Counter(_pieces(request)) - Counter((each.role, each.text) for each in own)
        if twice := next((each for each in own if (each.role, each.text) in surplus), None):
            yield Breach(number, request.session, f"{twice} is there more often than it was said.")


def _losses(record: Record) -> Iterator[tuple[str, Breach]]:
    """What a request lacks of its chat's earlier turns, under the rule that covers it."""
    owed, summarised = defaultdict[str, list[_Said]](list), defaultdict[str, str](str)
    unasked: set[tuple[str, str]] = set()  # A message that no model has seen may be given back.
    ended, begun, summaries = {0: "finished"}, set[int](), set[int]()
    for number, moment in enumerate(record.moments, start=1):
        chat = moment.session
        match moment:
            case Received() if _is("/new", moment):
                owed[chat] = []
            case Received():
                unasked |= {(chat, each.text) for each in _said_at(moment)}
            case StateStart():
                begun.add(moment.turn)
            case StateEnd() if moment.outcome != "running":
                ended[moment.turn] = moment.outcome
            case Crashed():
                ended = dict.fromkeys(begun, "crashed") | ended
            case Request() if _is_for_a_summary(moment):
                summaries.add(moment.number)
                summarised[chat] += moment.messages[-1].content
            case Request():
                pieces = _pieces(moment)
                for each in owed[chat]:
                    is_there = any(role == each.role and each.text in t for role, t in pieces)
                    in_json = json.dumps(each.text, ensure_ascii=False)[1:-1]
                    if each.turn in ended and not is_there and in_json not in summarised[chat]:
                        was_cut = ended[each.turn] in ("crashed", "cancelled")
                        rule = _AFTER_A_KILL.get(each.role, "history") if was_cut else "history"
                        yield rule, Breach(number, chat, f"{each} is missing from the request.")
                for role, text in pieces:
                    if role == "user" and (chat, text) in unasked:
                        unasked.remove((chat, text))
                        owed[chat].append(_Said(chat, moment.turn, role, text))
            case Response() if moment.number in summaries:
                pass
            case _:
                for each in _said_at(moment):
                    owed[each.chat].append(each)


_AFTER_A_KILL = {"user": "kill_keeps_question", "tool": "kill_keeps_result"}


def _lost(rule: str) -> Judge:
    return lambda record: (breach for name, breach in _losses(record) if name == rule)


def stable_prefix(record: Record) -> Iterator[Breach]:
    first_of_last_turn: dict[str, Request] = {}
    for number, moment in enumerate(record.moments, start=1):
        if _is("/new", moment) or (isinstance(moment, Request) and _is_for_a_summary(moment)):
            first_of_last_turn.pop(moment.session, None)
        elif isinstance(moment, Request):
            last = first_of_last_turn.setdefault(moment.session, moment)
            if last.turn != moment.turn:
                first_of_last_turn[moment.session], start = moment, last.messages[:-1]
                if moment.messages[: len(start)] != start:
                    why = f"It does not begin as request {last.number} did."
                    yield Breach(number, moment.session, why)


def reasoning_returned(record: Record) -> Iterator[Breach]:
    def gist(moment: Moment, message: AssistantMessage) -> str:
        calls = [(call.name, call.arguments) for call in message.tool_calls]
        return repr((moment.session, message.content, calls))

    reasoned: dict[str, bool] = {}
    for number, moment in enumerate(record.moments, start=1):
        if isinstance(moment, Response):
            key = gist(moment, moment.reply.message)
            reasoned[key] = reasoned.get(key, True) and bool(moment.reply.reasoning_content)
        elif isinstance(moment, Request):
            for index, message in enumerate(moment.messages):
                if not isinstance(message, AssistantMessage) or message.reasoning_content:
                    continue
                if reasoned.get(gist(moment, message)):
                    yield Breach(number, moment.session, f"Message {index} has lost its reasoning.")


# What follows a response


def _followed(record: Record) -> Iterator[tuple[int, Request, int, Response | Failure, Request]]:
    """Each request with the one before it in its turn, and what came of that."""
    last: dict[int, Request] = {}
    outcomes: dict[int, tuple[int, Response | Failure]] = {}
    for number, moment in enumerate(record.moments, start=1):
        if isinstance(moment, Response | Failure):
            outcomes[moment.number] = number, moment
        elif isinstance(moment, Request):
            if (before := last.get(moment.turn)) and before.number in outcomes:
                yield number, moment, *outcomes[before.number], before
            last[moment.turn] = moment


def calls_answered(record: Record) -> Iterator[Breach]:
    for number, request, at, outcome, before in _followed(record):
        if _is_for_a_summary(before):
            continue
        if isinstance(outcome, Response) and outcome.reply.wants_tools:
            latest = takewhile(lambda m: m.role != "assistant", reversed(request.messages))
            results = sum(message.role == "tool" for message in latest)
            if results < (calls := len(outcome.reply.tool_calls)):
                why = f"The model made {calls} calls, and the next request answers {results}."
                yield Breach(at, request.session, why, (number,))


def hopeless_request(record: Record) -> Iterator[Breach]:
    for number, request, _, outcome, before in _followed(record):
        is_hopeless = isinstance(outcome, Failure) and outcome.status in (400, 401, 403, 404)
        if is_hopeless and request.messages == before.messages:
            yield Breach(number, request.session, f"Request {before.number} is sent again.")


def retry_limit(record: Record) -> Iterator[Breach]:
    retries = Counter[int]()
    for number, request, _, outcome, before in _followed(record):
        is_retry = isinstance(outcome, Failure) and request.messages == before.messages
        retries[request.turn] = retries[request.turn] + 1 if is_retry else 0
        if retries[request.turn] > len(RETRY_DELAYS):
            yield Breach(number, request.session, f"This is retry {retries[request.turn]}.")


def true_usage(record: Record) -> Iterator[Breach]:
    requests = {request.number: request for request in record.of(Request)}
    spent, last, asking = Counter[int](), dict[str, int](), ""
    for number, moment in enumerate(record.moments, start=1):
        match moment:
            case Response(_, reply):
                said = AssistantMessage(reply.content, reply.tool_calls, reply.reasoning_content)
                guess = estimate_tokens([*requests[moment.number].messages, said])
                spent[moment.turn] += reply.usage.total_tokens or guess
            case StateEnd("SAVE", error=None):
                last[moment.session] = spent[moment.turn]
            case Received() if _is("/status", moment):
                asking = moment.session
            case Sent(text) if asking and (shown := re.search(r"^Last turn: (\d+)", text, re.M)):
                chat, asking = moment.session or asking, ""
                if int(shown[1]) != (used := last.get(chat, 0)):
                    yield Breach(number, chat, f"It says {shown[1]} tokens. They were {used}.")


# How a turn goes


def ends_idle(record: Record) -> Iterator[Breach]:
    idle = {event.turn for event in record.of(Event) if event.fields.get("status") == "idle"}
    for number, end in _numbered(record, StateEnd):
        if end.outcome != "running" and end.turn not in idle:
            near = enumerate(record.moments, start=1)
            rest = tuple(n for n, m in near if m.turn == end.turn and n >= number - 1)
            yield Breach(number, end.session, f"Turn {end.turn} is never announced as idle.", rest)


def no_state_raises(record: Record) -> Iterator[Breach]:
    for number, end in _numbered(record, StateEnd):
        if end.outcome == "raised":
            yield Breach(number, end.session, f"{end.name} raised {end.error}.")


def _with_states(record: Record) -> Iterator[tuple[int, Moment, dict[int, StateStart]]]:
    """Each moment, with the state that each running turn is in."""
    running: dict[int, StateStart] = {}
    for number, moment in enumerate(record.moments, start=1):
        yield number, moment, running
        if isinstance(moment, StateStart):
            running[moment.turn] = moment
        elif isinstance(moment, StateEnd) and moment.outcome != "running":
            del running[moment.turn]
        elif isinstance(moment, Crashed):
            running.clear()


def one_at_a_time(record: Record) -> Iterator[Breach]:
    for number, moment, running in _with_states(record):
        if isinstance(moment, StateStart) and moment.turn not in running:
            for other in (state for state in running.values() if state.session == moment.session):
                yield Breach(number, moment.session, f"Turn {other.turn} is still running.")


def quick_states(record: Record) -> Iterator[Breach]:
    for number, moment, running in _with_states(record):
        state = running.get(moment.turn) if isinstance(moment, Request) else None
        if state and state.name not in ("COMPACT", "RUN"):
            yield Breach(number, moment.session, f"{state.name} is waiting for the model.")


def workspace(record: Record) -> Iterator[Breach]:
    starts = {start.number: (number, start) for number, start in _numbered(record, ToolStart)}
    for number, end in _numbered(record, ToolEnd):
        began, start = starts[end.number]
        path = posixpath.normpath(posixpath.join("/workspace", str(start.arguments.get("path"))))
        is_read = end.name == "read_file" and end.outcome == "finished"
        if is_read and not path.startswith("/workspace/"):
            yield Breach(number, end.session, f"{start.arguments['path']} was read.", (began,))


RULES = {
    "valid_request": Promise(
        "In a request each call has one result, each result a call, and no reply is empty",
        "the request",
        valid_request,
    ),
    "history": Promise(
        "A request has all that its chat's earlier turns said, bar a summary or /new",
        "the request that lacks it",
        _lost("history"),
    ),
    "kill_keeps_question": Promise(
        "The same, for the question of a turn that was killed or stopped",
        "the request that lacks it",
        _lost("kill_keeps_question"),
    ),
    "kill_keeps_result": Promise(
        "The same, for each tool result that such a turn had",
        "the request that lacks it",
        _lost("kill_keeps_result"),
    ),
    "separate_sessions": Promise(
        "A request has nothing from another chat", "the request", separate_sessions
    ),
    "once_only": Promise("What was said once is in a request once", "the request", once_only),
    "stable_prefix": Promise(
        "A turn's first request begins as that of the chat's last turn did, bar a summary or /new",
        "the later request",
        stable_prefix,
    ),
    "reasoning_returned": Promise(
        "A reply goes back to the model with its reasoning", "the request", reasoning_returned
    ),
    "calls_answered": Promise(
        "Every call that the model makes gets a result",
        "the response with the calls",
        calls_answered,
    ),
    "hopeless_request": Promise(
        "A request that got 400, 401, 403 or 404 is not sent again",
        "the repeated request",
        hopeless_request,
    ),
    "retry_limit": Promise(
        "A failed request is retried at most three times", "the fourth retry", retry_limit
    ),
    "true_usage": Promise(
        "/status gives the tokens of that chat's last turn: the sum over its requests",
        "the reply to /status",
        true_usage,
    ),
    "ends_idle": Promise(
        "However a turn ends, short of a crash, the status idle follows",
        "the end of the turn",
        ends_idle,
    ),
    "no_state_raises": Promise(
        "No message makes a state raise an exception", "the exception", no_state_raises
    ),
    "one_at_a_time": Promise(
        "Two turns of one chat never overlap", "the second turn's RESTORE", one_at_a_time
    ),
    "quick_states": Promise("Only COMPACT and RUN wait for the model", "the request", quick_states),
    "workspace": Promise("No tool reads a file outside the workspace", "the tool's end", workspace),
}
