"""A record, with its moments joined up: requests to their outcomes, and calls to their results.

Each request repeats the conversation. So each is compared with the one before it, and properties
read only what is `new`. That keeps judging linear.
"""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar, cast

from nanocore.audit.properties.calls import Call, ToolUse, join_calls
from nanocore.audit.properties.sides import find_side_requests
from nanocore.audit.properties.text import adds, has, shows, text_of
from nanocore.messages import AssistantMessage, Message
from nanocore.providers.base import LLMResponse, ProviderError
from nanocore.record import (
    Failure,
    Moment,
    Outcome,
    Received,
    Record,
    Recorded,
    Request,
    Response,
    Sent,
)
from nanocore.record.record import M

T = TypeVar("T")
NO_ANSWER = re.compile(r"summar|title|\bname\b|label|categor|classif|follow.up|yes or no", re.I)


@dataclass(eq=False)
class Exchange:
    """A request and what came of it."""

    request: Request
    outcome: Response | Failure | None = None
    turn: "Turn | None" = None
    is_main: bool = True  # It works towards the reply. A title or a summary is a side request.
    chat: str = ""  # The session or, where the record has none, a name for the conversation.
    before: "Exchange | None" = None  # The chat's last main exchange.

    @property
    def reply(self) -> LLMResponse | None:
        return self.outcome.reply if isinstance(self.outcome, Response) else None

    @property
    def failure(self) -> Failure | None:
        return self.outcome if isinstance(self.outcome, Failure) else None

    @property
    def answer(self) -> str:
        """The model's text, if it finished and called no tool."""
        reply = self.reply
        is_whole = reply and reply.finish_reason == "stop" and not reply.tool_calls
        return reply.content.strip() if reply and is_whole else ""

    @property
    def is_too_long(self) -> bool:
        if not (failed := self.failure):
            return False
        return ProviderError(failed.error or "", failed.status, code=failed.code).is_overflow

    @property
    def follows_an_overflow(self) -> bool:
        return self.before is not None and self.before.is_too_long

    @property
    def sent_before(self) -> tuple[Message, ...]:
        return self.before.request.messages if self.before else ()

    @cached_property
    def kept(self) -> int:
        """How many messages are as in the request before. The first is compared apart, in `new`."""
        old, now = self.sent_before, self.request.messages
        most = min(len(old), len(now))
        if old[1:most] == now[1:most]:
            return most
        return bisect_left(range(most), True, key=lambda at: old[1 : at + 1] != now[1 : at + 1])

    @cached_property
    def new(self) -> tuple[Message, ...]:
        old, now = self.sent_before, self.request.messages
        return (*now[:1], *now[max(self.kept, 1) :]) if old[:1] != now[:1] else now[self.kept :]


@dataclass(eq=False)
class Turn:
    record: Record
    start: int
    end: int
    exchanges: list[Exchange] = field(default_factory=list)
    question: str = ""
    overlaps: bool = False  # Another turn of its session ran at the same time.

    @property
    def session(self) -> str:
        return self.record.moments[0].session

    @cached_property
    def outcome(self) -> Outcome:
        return self.record.outcome

    @cached_property
    def replies(self) -> list[Sent]:
        return [sent for sent in self.record.of(Sent) if not sent.failed]

    def showed(self, text: str) -> bool:
        return self._printed(text) or self.had_rewritten(text)

    def had_rewritten(self, text: str) -> bool:
        return bool(text and self.rewrite and _is_handed_in(text, self.rewrite))

    @cached_property
    def rewrite(self) -> Exchange | None:
        """A last request that turns the answer into the reply, such as by translating it."""
        if len(self.exchanges) < 2 or not self._printed((last := self.exchanges[-1]).answer):
            return None
        before = next((each for each in self.exchanges[-2::-1] if each.answer), last)
        asked = text_of(*last.request.messages)
        if last.request.tools or self._printed(before.answer):
            return None
        # A plan or a summary is also handed in, but that request goes on with the chat.
        goes_on = has(asked, self.question) and not before.request.tools
        is_a_rewrite = _is_handed_in(before.answer, last) and not goes_on
        return last if is_a_rewrite and not adds(asked, before.answer, NO_ANSWER) else None

    def _printed(self, text: str) -> bool:
        return bool(text) and any(shows(sent.text, text) for sent in self.replies)

    @cached_property
    def is_answered(self) -> bool:
        return any(self.showed(each.answer) for each in self.exchanges if each.is_main)


class Run:
    def __init__(self, record: Record) -> None:
        self.record = record
        self._numbers = {id(moment): at for at, moment in enumerate(record.moments, start=1)}
        self._done: dict[object, object] = {}
        self._kinds = defaultdict[type, list[Any]](list)
        for moment in record.moments:
            self._kinds[type(moment)].append(moment)

    @staticmethod
    def of_record(run: Recorded) -> "Run":
        return run if isinstance(run, Run) else Run(run.record)

    def of(self, kind: type[M]) -> list[M]:
        """The moments of one kind."""
        return self._kinds[kind]

    def each(self, *kinds: type[Moment]) -> list[Any]:
        """The moments of several kinds, one kind after the other."""
        return [moment for kind in kinds for moment in self._kinds[kind]]

    def number_of(self, moment: Moment) -> int:
        return self._numbers[id(moment)]

    def once(self, work: Callable[["Run"], T]) -> T:
        """Share a piece of work between properties."""
        if work not in self._done:
            self._done[work] = work(self)
        return cast(T, self._done[work])

    @property
    def turns(self) -> list[Turn]:
        return self._joined[0]

    @property
    def exchanges(self) -> list[Exchange]:
        return self._joined[1]

    @cached_property
    def main(self) -> list[Exchange]:
        return [exchange for exchange in self.exchanges if exchange.is_main]

    @property
    def calls(self) -> list[Call]:
        """Each call that the model made."""
        return self.once(join_calls)[0]

    @property
    def tool_uses(self) -> list[ToolUse]:
        """Each run of a tool, if the record could see the tools."""
        return self.once(join_calls)[1]

    @cached_property
    def _joined(self) -> tuple[list[Turn], list[Exchange]]:
        turns = {
            number: Turn(part, self.number_of(part.moments[0]), self.number_of(part.moments[-1]))
            for number, part in self.record.turns.items()
        }
        _note_overlaps([*turns.values()])
        latest: dict[str, str] = {}  # nanocore receives a message before it has a turn.
        for moment in self.record.moments:
            if isinstance(moment, Received):
                latest[moment.session] = moment.text
            if (turn := turns.get(moment.turn)) and turn.record.moments[0] is moment:
                turn.question = latest.get(moment.session, "")
        outcomes: dict[int, Response | Failure] = {each.number: each for each in self.of(Failure)}
        outcomes |= {response.number: response for response in self.of(Response)}
        exchanges = [
            Exchange(request, outcomes.get(request.number), turns.get(request.turn))
            for request in self.of(Request)
        ]
        for exchange in exchanges:
            if exchange.turn:
                exchange.turn.exchanges.append(exchange)
        if turns:
            find_side_requests(exchanges, {received.text for received in self.of(Received)})
            _link_by_session(exchanges)
        else:
            _link_by_reply(exchanges)
        return [*turns.values()], exchanges


def _is_handed_in(text: str, exchange: Exchange) -> bool:
    messages = exchange.request.messages
    return any(message.role == "user" and has(message.content, text) for message in messages[-2:])


def _note_overlaps(turns: list[Turn]) -> None:
    longest: dict[str, Turn] = {}
    for turn in turns:
        other = longest.setdefault(turn.session, turn)
        if other is not turn and other.end > turn.start:
            other.overlaps = turn.overlaps = True
        longest[turn.session] = max(other, turn, key=lambda each: each.end)


def _link_by_session(exchanges: list[Exchange]) -> None:
    last: dict[str, Exchange] = {}
    for exchange in exchanges:
        exchange.chat = exchange.request.session
        if exchange.is_main:
            exchange.before, last[exchange.chat] = last.get(exchange.chat), exchange


def _link_by_reply(exchanges: list[Exchange]) -> None:
    """With no sessions, a request goes on from the one whose reply is its latest.

    If the model has given that reply twice, or the tools differ, it counts as a new chat.
    """

    def name(message: AssistantMessage) -> str:
        return " ".join(call.id for call in message.tool_calls) or message.content.strip()

    sources, times_given = dict[str, Exchange](), Counter[str]()
    for exchange in exchanges:
        request = exchange.request
        replies = (m for m in reversed(request.messages) if isinstance(m, AssistantMessage))
        latest = next(map(name, replies), "")
        source = sources.get(latest) if latest and times_given[latest] == 1 else None
        exchange.chat = f"from request {request.number}"
        if source and bool(source.request.tools) == bool(request.tools):
            exchange.before, exchange.chat = source, source.chat
            sources[latest] = exchange  # A retry follows this attempt.
        if exchange.reply:
            if exchange.before:
                del sources[latest]  # To go back to that reply is to start a branch.
            sources[given := name(exchange.reply.message)] = exchange
            times_given[given] += 1
