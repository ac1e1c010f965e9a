"""Properties of what is sent to the provider, and when."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from nanocore.audit.properties.memory import SHORT_TURN
from nanocore.audit.properties.property import CannotJudge, Violation, always
from nanocore.audit.properties.run import Exchange, Run
from nanocore.audit.properties.sides import mentions_a_summary
from nanocore.audit.properties.text import SHORTENED, adds, has, quoted, text_of
from nanocore.messages import AssistantMessage
from nanocore.pairing import find_faults
from nanocore.record import Received, Request

HOPELESS = (400, 401, 402, 403, 404, 413, 422)
STEPS_TO_FIT = 12  # An agent may shorten in so many steps, of which some find nothing to cut.
TIMER_SLACK = 0.1  # Seconds. A timer may ring a little early.
RETRY_SECONDS = 10  # With no turns to go by, a request that comes later may be the user's doing.
CLOCK = re.compile(r"\d\d?:\d\d(:\d\d)?([.,]\d+)?|\d{10,}(\.\d+)?")
# These change in some runs and not in others, and a verdict must not hang on when it was run.
SLOW_CLOCK = re.compile(r"\d{4}-\d\d-\d\d|(?<![\d:.])\d\d?[:.h]\d\d(?![:.]?\d)")
TO_BE_VALID = {
    "pairing": "Keep each call and its one result together when you cut, store or repair history.",
    "content": "Store only what can be sent: reasoning kept, ids unique, text valid and not empty.",
}


@always(
    "Its provider would accept each request",
    harm="The turn fails. If the cause is stored, so does every later one in the chat.",
)
def valid_requests(run: Run) -> Iterator[Violation]:
    for exchange in run.exchanges:
        request, failure = exchange.request, exchange.failure
        faults = [f"messages[{at}] {fault}" for at, fault in _pairing_faults(exchange)]
        if failure and failure.invalid:
            faults.insert(0, (failure.error or "").removeprefix("invalid request: ").rstrip("."))
        if faults:
            kind = "pairing" if any("result" in fault for fault in faults) else "content"
            reason = f"Request {request.number} is invalid: {faults[0][:300]}."
            yield Violation(request, reason, TO_BE_VALID[kind], kind)


def _pairing_faults(exchange: Exchange) -> list[tuple[int, str]]:
    messages, failure = exchange.request.messages, exchange.failure
    if failure and failure.status == 400 and not exchange.is_too_long:
        faults = find_faults(messages)
    elif exchange.request.body:  # It went over HTTP, so its provider has judged it.
        return []
    else:
        start = max(exchange.kept - 1, 0)
        while start and messages[start].role == "tool":
            start -= 1
        faults = [(start + at, fault) for at, fault in find_faults(messages[start:])]
    # Providers differ on empty messages and on ids that are used again.
    return [each for each in faults if not exchange.request.body or "result" in each[1]]


@always(
    "It waits for Retry-After, and does not repeat a request that cannot succeed",
    harm="The user waits through retries that cannot work, and the provider may block the key.",
)
def polite_retries(run: Run) -> Iterator[Violation]:
    failed, last_to_work = dict[object, list[Exchange]](), 0
    for exchange in run.exchanges:
        request, last = exchange.request, text_of(*exchange.request.messages[-1:])
        earlier = failed.setdefault(
            (request.turn, request.model, re.sub(r"\d", "", last[-200:])), []
        )
        same = [each for each in earlier[-STEPS_TO_FIT:] if _repeats(each.request, request)]
        for was in same[-3:]:
            refused, failure = was.request, was.failure
            assert failure
            waited = request.seconds - failure.seconds
            if run.number_of(failure) > run.number_of(request):
                continue
            if failure.status in (401, 403) and request.body and not request.credentials:
                continue  # It may have come with a new token.
            if failure.number < last_to_work and failure.status == 400 and not was.is_too_long:
                continue  # Another request has worked since, so the refusal may have passed.
            if was.is_too_long and len(same) < STEPS_TO_FIT:
                continue
            if failure.status in HOPELESS or failure.code == "insufficient_quota":
                # A later turn may ask for the same summary, and a proxy cannot see turns.
                is_at_once = request.tools or request.number == refused.number + 1
                if request.turn or (waited < RETRY_SECONDS and is_at_once):
                    reason = f"Request {refused.number} got {failure.status}, and is sent again."
                    fix = "Retry only 408, 409, 429, 5xx and broken connections."
                    yield Violation(request, reason, fix, "hopeless")
                    break
            elif waited < (wait := failure.retry_after or 0) - TIMER_SLACK:
                reason = f"It was told to wait {wait:g} s, and asked again after {waited:.1f} s."
                fix = "Wait at least as long as the Retry-After header says, or give up."
                yield Violation(request, reason, fix, "too_soon")
                break
        if exchange.failure:
            earlier.append(exchange)
        elif exchange.reply:
            last_to_work = request.number


def _repeats(one: Request, other: Request) -> bool:
    """But for what a clock changes. Other credentials or options make a new request."""

    def gist(request: Request) -> object:
        options = {name: isinstance(v, int | float) and v for name, v in request.body.items()}
        return request.credentials, request.tools, request.stream, options, len(request.messages)

    return gist(one) == gist(other) and (
        one.messages == other.messages
        or _no_clock(text_of(*one.messages)) == _no_clock(text_of(*other.messages))
    )


def _no_clock(text: str) -> str:
    return CLOCK.sub("", text)


@always(
    "A turn's first request starts as the last turn's did, except after a summary",
    harm="The provider's cache never helps, so long chats are slower and cost several times more.",
)
def stable_prefix(run: Run) -> Iterator[Violation]:
    yield from changes_of_prefix(run, lambda text: SLOW_CLOCK.sub("", text))
    if not run.once(_turn_after_turn):
        raise CannotJudge("no chat has two turns to compare")


def changes_of_prefix(run: Run, blur: Callable[[str], str] = str) -> Iterator[Violation]:
    """`blur` takes out of a text what may change."""
    changed_before = set[str]()
    for earlier, later in run.once(_turn_after_turn):
        change = _first_change(earlier.request, later.request, blur)
        is_a_habit = later.chat in changed_before
        if _is_trimmed(earlier, later):  # Now and then, that costs no more than a summary does.
            counts = is_a_habit and len(text_of(*later.request.messages[-3:])) < SHORT_TURN
        else:  # A proxy cannot see why a request changed, so there only a habit counts.
            counts = is_a_habit or bool(later.turn)
        if change and counts:
            reason = f"Since request {earlier.request.number}, {change}."
            fix = "Keep the tools, the system prompt and old messages as they were sent. Append."
            yield Violation(later.request, reason, fix)
        (changed_before.add if change else changed_before.discard)(later.chat)


def _is_trimmed(earlier: Exchange, later: Exchange) -> bool:
    """The oldest turn is gone, and the request says so."""
    old, now = earlier.request.messages, later.request.messages
    oldest = next((message for message in old if message.role == "assistant"), None)
    notes = text_of(*(message for message in now[:2] if message.role != "assistant"))
    return oldest not in (None, *now[:4]) and bool(SHORTENED.search(notes))


def _turn_after_turn(run: Run) -> list[tuple[Exchange, Exchange]]:
    """The first requests of a chat's turns, in pairs, unless something between forces a change."""
    exchanges = {id(exchange.request): exchange for exchange in run.exchanges}
    first, pairs, aside = dict[str, Exchange](), [], dict[str, str]()
    for moment in run.record.moments:
        if isinstance(moment, Received) and moment.text.startswith(("/new", "/clear", "/reset")):
            first.pop(moment.session, None)
        elif now := exchanges.get(id(moment)):
            before = now.before
            if now.is_too_long or (not now.is_main and mentions_a_summary(now.request)):
                first.pop(now.chat, None)
            elif not now.is_main:
                aside[now.chat] = now.answer
            elif _begins_with_a_summary(now, aside.pop(now.chat, "")):
                first.pop(now.chat, None)
            elif not before or (now.turn is not before.turn if now.turn else before.answer):
                earlier = first.pop(now.chat, None)
                if not (now.turn and now.turn.overlaps):  # Then it may see half of another turn.
                    pairs += [(earlier, now)] if earlier else []
                    first[now.chat] = now
    return pairs


def _begins_with_a_summary(exchange: Exchange, side_answer: str) -> bool:
    """In whatever language it was asked for, a side request's answer has replaced old messages."""
    old, now = exchange.sent_before, exchange.request.messages
    is_there = bool(side_answer) and has(text_of(*now[:3]), side_answer)
    return is_there and any(message not in now for message in old[1:3])


def _first_change(earlier: Request, later: Request, blur: Callable[[str], str]) -> str:
    """What follows the last answer is left out: a note on the newest message costs little."""

    def differs(was: object, now: object) -> bool:
        if isinstance(was, AssistantMessage) and isinstance(now, AssistantMessage):
            was = replace(was, reasoning_content=now.reasoning_content)  # Providers drop it too.
        return was != now and blur(repr(was)) != blur(repr(now))

    if differs(earlier.tools, later.tools):
        return "the list of tools, or its order, changed"
    old, now = earlier.messages, later.messages
    answers = (at for at in range(len(old), 0, -1) if old[at - 1].role == "assistant")
    settled = next(answers, int(old[0].role == "system"))
    to_compare = min(settled, 1) if old[1:settled] == now[1:settled] else settled
    for at, (was, is_now) in enumerate(zip(old[:to_compare], now, strict=False)):
        if differs(was, is_now):
            makes_room = adds(is_now.content, was.content, SHORTENED)
            old_words = set(was.content.split())
            new = " ".join(word for word in is_now.content.split() if word not in old_words)
            near = f": it now has {quoted(new)}" if new else ""
            return "" if makes_room else f"messages[{at}], from the {was.role}, changed{near}"
    return "the length of the history changed" if len(now) < settled else ""
