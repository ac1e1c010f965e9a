"""Who said what: the texts that a request may have, and those that it must."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from nanocore.audit.properties.run import Exchange, Run, Turn
from nanocore.audit.properties.text import SHORT, has, is_among, is_cut, start_of, text_of
from nanocore.messages import Message, from_dict
from nanocore.pairing import repair
from nanocore.record import Files, Received, ToolEnd


@dataclass(frozen=True, eq=False)
class Said:
    at: int  # The moment's number.
    chat: str
    role: str
    text: str
    turn: Turn | None = None
    must_stay: bool = True  # Later requests must have it.
    stands_for: "Said | None" = None  # Of a summary: one text that went into it.

    @property
    def is_short(self) -> bool:
        return len(start_of(self.text)) < SHORT

    def is_among(self, pieces: set[str]) -> bool:
        return any(is_among(pieces, said.text) for said in (self, self.stands_for) if said)

    def is_in(self, message: Message) -> bool:
        if self.stands_for and self.stands_for.is_in(message):  # The history itself is back.
            return True
        may_quote = message.role in (self.role, "system", "user")  # As a digest of old turns does.
        is_there = has(message.content, self.text) and not is_cut(message.content, self.text)
        return is_there and (may_quote or not self.is_short)


def all_said(run: Run) -> list[Said]:
    said = [*_stored(run), *_questions(run), *_replies(run), *_results(run)]
    return sorted((each for each in said if start_of(each.text).strip()), key=lambda each: each.at)


def _stored(run: Run) -> Iterator[Said]:
    """What nanocore's session files had, if the record begins with them."""
    if not isinstance(files := run.record.moments[0], Files):
        return
    for chat in files.disk.session_files:
        messages = []
        for line in files.disk.session(chat):
            with suppress(ValueError):
                messages += [] if line.get("_command") else [from_dict(line)]
        yield from (Said(1, chat, message.role, message.content) for message in repair(messages))


def _questions(run: Run) -> Iterator[Said]:
    """One must stay once the model has had it, unless its turn failed: the user knows of that."""
    unasked = defaultdict[str, list[Received]](list)
    main = {id(exchange.request): exchange for exchange in run.main}
    for moment in run.record.moments:
        if isinstance(moment, Received) and not moment.text.startswith("/"):
            unasked[moment.session].append(moment)
        elif (exchange := main.get(id(moment))) and exchange.turn and not exchange.is_too_long:
            turn, waiting = exchange.turn, unasked[exchange.chat]
            for asked in [each for each in waiting[-20:] if _asks(exchange, each)]:
                waiting.remove(asked)
                stays = turn.is_answered or turn.outcome in ("crashed", "cancelled")
                yield Said(run.number_of(asked), asked.session, "user", asked.text, turn, stays)
    for asked in (each for waiting in unasked.values() for each in waiting):
        yield Said(run.number_of(asked), asked.session, "user", asked.text, must_stay=False)


def _asks(exchange: Exchange, question: Received) -> bool:
    if question.turn:
        return question.turn == exchange.request.turn
    return has(text_of(*(m for m in exchange.new if m.role == "user")), question.text)


def _replies(run: Run) -> Iterator[Said]:
    for exchange in run.exchanges:
        turn, outcome = exchange.turn, exchange.outcome
        if outcome and turn:
            text = exchange.reply.content if exchange.reply else getattr(outcome, "shown", "")
            stays = exchange.is_main and turn.showed(exchange.answer) and not turn.rewrite
            yield Said(run.number_of(outcome), exchange.chat, "assistant", text, turn, stays)
        elif (
            exchange.before and not turn
        ):  # With no turns to go by, what has been sent once must stay.
            sent = (message for message in exchange.new if message.role in ("assistant", "tool"))
            at = run.number_of(exchange.request)
            yield from (Said(at, exchange.chat, each.role, each.content) for each in sent)


def _results(run: Run) -> Iterator[Said]:
    for use in run.tool_uses:
        if isinstance(end := use.end, ToolEnd) and use.call:
            asked, told = use.call.exchange, use.call.result or end.result
            # A result that was changed on its way is a matter for `true_results`.
            is_unchanged = has(told, end.result) and not is_cut(told, end.result)
            stays = asked.is_main and end.outcome == "finished" and is_unchanged
            yield Said(run.number_of(end), asked.chat, "tool", end.result, asked.turn, stays)
