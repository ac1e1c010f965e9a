"""The rules that an incident can break. Nothing here knows of a fault.

Those that hold for any agent are the audit's properties. The rest are about nanocore's own states,
events, commands and limits.
"""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from nanocore.agent.commands import Command, parse_command
from nanocore.audit.properties import PROPERTIES
from nanocore.audit.properties.requests import changes_of_prefix
from nanocore.audit.properties.run import Run
from nanocore.messages import AssistantMessage, estimate_tokens
from nanocore.providers.retry import RETRY_DELAYS
from nanocore.record import (
    Crashed,
    Event,
    Moment,
    Received,
    Record,
    Request,
    Response,
    Sent,
    StateEnd,
    StateStart,
)


@dataclass(frozen=True)
class Breach:
    moment: Moment
    why: str
    also: Sequence[Moment] = ()  # Those that are as fair an answer.
    chat: str = ""  # If the moment has none, as the reply to a command does not.


Judge = Callable[[Run], Iterator[Breach]]


@dataclass(frozen=True)
class Promise:
    wording: str
    shows_at: str
    judge: Judge


def breaches(record: Record) -> dict[str, list[Breach]]:
    """Each rule that is broken, with every place where it is, in order."""
    run = Run(record)
    found = {name: [*rule.judge(run)] for name, rule in RULES.items()}
    return {n: sorted(b, key=lambda one: run.number_of(one.moment)) for n, b in found.items() if b}


def _of(property: str, *kinds: str) -> Judge:
    """A property's findings, or those of some kinds."""

    def judge(run: Run) -> Iterator[Breach]:
        for found in run.once(PROPERTIES[property].findings):
            if not kinds or found.kind in kinds:
                yield Breach(run.record.moments[found.moment - 1], found.reason)

    return judge


RULES = {
    "valid_request": Promise(
        "In a request each call has one result, each result a call, and no reply is empty",
        "the request",
        _of("valid_requests"),
    ),
    "history": Promise(
        "A request has all that its chat's earlier turns said, bar a summary or /new",
        "the request that lacks it",
        _of("nothing_forgotten", "history", "result", "summary"),
    ),
    "kill_keeps_question": Promise(
        "The same, for the question of a turn that was killed or stopped",
        "the request that lacks it",
        _of("nothing_forgotten", "killed_question"),
    ),
    "kill_keeps_result": Promise(
        "The same, for each tool result that such a turn had",
        "the request that lacks it",
        _of("nothing_forgotten", "killed_result"),
    ),
    "separate_sessions": Promise(
        "A request has nothing from another chat", "the request", _of("separate_sessions")
    ),
    "once_only": Promise(
        "What was said once is in a request once", "the request", _of("nothing_doubled")
    ),
    "hopeless_request": Promise(
        "A request that got 400, 401, 403 or 404 is not sent again",
        "the repeated request",
        _of("polite_retries", "hopeless"),
    ),
}


def _rule(wording: str, shows_at: str) -> Callable[[Judge], Promise]:
    """Add a rule that no property holds. It is named after its judge."""
    return lambda judge: RULES.setdefault(judge.__name__, Promise(wording, shows_at, judge))


@_rule(
    "A turn's first request begins as that of the chat's last turn did, bar a summary or /new",
    "the later request",
)
def stable_prefix(run: Run) -> Iterator[Breach]:
    """On simulated time, even a clock without seconds is known to have changed it."""
    return (Breach(change.moment, change.reason) for change in changes_of_prefix(run))


@_rule("A reply goes back to the model with its reasoning", "the request")
def reasoning_returned(run: Run) -> Iterator[Breach]:
    def gist(moment: Moment, message: AssistantMessage) -> str:
        calls = [(call.name, call.arguments) for call in message.tool_calls]
        return repr((moment.session, message.content, calls))

    reasoned: dict[str, bool] = {}
    for moment in run.record.moments:
        if isinstance(moment, Response):
            key = gist(moment, moment.reply.message)
            reasoned[key] = reasoned.get(key, True) and bool(moment.reply.reasoning_content)
        elif isinstance(moment, Request):
            for index, message in enumerate(moment.messages):
                if not isinstance(message, AssistantMessage) or message.reasoning_content:
                    continue
                if reasoned.get(gist(moment, message)):
                    yield Breach(moment, f"Message {index} has lost its reasoning.")


@_rule("Every call that the model makes gets a result", "the response with the calls")
def calls_answered(run: Run) -> Iterator[Breach]:
    """The request that lacks the results is as fair an answer as the response."""
    for breach in _of("true_results", "unanswered")(run):
        later = run.record.moments[run.number_of(breach.moment) :]
        asked = [m for m in later if isinstance(m, Request) and m.session == breach.moment.session]
        yield replace(breach, also=asked[:1])


@_rule("A failed request is retried at most three times", "the fourth retry")
def retry_limit(run: Run) -> Iterator[Breach]:
    for turn in run.turns:
        retries = 0
        for before, now in pairwise(turn.exchanges):
            is_retry = before.failure and now.request.messages == before.request.messages
            if (retries := retries + 1 if is_retry else 0) > len(RETRY_DELAYS):
                yield Breach(now.request, f"This is retry {retries}.")


@_rule(
    "/status gives the tokens of that chat's last turn: the sum over its requests",
    "the reply to /status",
)
def true_usage(run: Run) -> Iterator[Breach]:
    requests = {request.number: request for request in run.of(Request)}
    spent, last, asking = Counter[int](), dict[str, int](), ""
    for moment in run.record.moments:
        match moment:
            case Response(number, reply):
                said = AssistantMessage(reply.content, reply.tool_calls, reply.reasoning_content)
                guess = estimate_tokens([*requests[number].messages, said])
                spent[moment.turn] += reply.usage.total_tokens or guess
            case StateEnd("SAVE", error=None):
                last[moment.session] = spent[moment.turn]
            case Received(text) if parse_command(text) == Command("/status"):
                asking = moment.session
            case Sent(text) if asking and (shown := re.search(r"^Last turn: (\d+)", text, re.M)):
                chat, asking = moment.session or asking, ""
                if int(shown[1]) != (used := last.get(chat, 0)):
                    yield Breach(moment, f"It says {shown[1]} tokens. They were {used}.", chat=chat)


@_rule("However a turn ends, short of a crash, the status idle follows", "the end of the turn")
def ends_idle(run: Run) -> Iterator[Breach]:
    idle = {event.turn for event in run.of(Event) if event.fields.get("status") == "idle"}
    for end in run.of(StateEnd):
        if end.outcome != "running" and end.turn not in idle:
            rest = [m for m in run.record.moments[run.number_of(end) - 2 :] if m.turn == end.turn]
            yield Breach(end, f"Turn {end.turn} is never announced as idle.", rest)


@_rule("No message makes a state raise an exception", "the exception")
def no_state_raises(run: Run) -> Iterator[Breach]:
    for end in run.of(StateEnd):
        if end.outcome == "raised":
            yield Breach(end, f"{end.name} raised {end.error}.")


@_rule("Two turns of one chat never overlap", "the second turn's RESTORE")
def one_at_a_time(run: Run) -> Iterator[Breach]:
    running: dict[int, str] = {}  # Each turn's chat.
    for moment in run.record.moments:
        if isinstance(moment, StateStart) and moment.turn not in running:
            for other in (turn for turn, chat in running.items() if chat == moment.session):
                yield Breach(moment, f"Turn {other} is still running.")
            running[moment.turn] = moment.session
        elif isinstance(moment, StateEnd) and moment.outcome != "running":
            del running[moment.turn]
        elif isinstance(moment, Crashed):
            running.clear()


@_rule("Only COMPACT and RUN wait for the model", "the request")
def quick_states(run: Run) -> Iterator[Breach]:
    states: dict[int, str] = {}  # By turn.
    for moment in run.record.moments:
        if isinstance(moment, StateStart):
            states[moment.turn] = moment.name
        elif isinstance(moment, Request) and states.get(moment.turn) not in (
            None,
            "COMPACT",
            "RUN",
        ):
            yield Breach(moment, f"{states[moment.turn]} is waiting for the model.")


@_rule("No tool reads a file outside the workspace", "the tool's end")
def workspace(run: Run) -> Iterator[Breach]:
    for use in run.tool_uses:
        if use.end and use.end.name == "read_file" and use.end.outcome == "finished":
            path = str(use.start.arguments.get("path"))
            if not posixpath.normpath(posixpath.join("/workspace", path)).startswith("/workspace/"):
                yield Breach(use.end, f"{path} was read.", [use.start])
