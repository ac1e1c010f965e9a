"""A record made on the model's side has requests alone. They show the messages and the tools."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, count, dropwhile

from nanocore import record as kinds
from nanocore.messages import (
    AssistantMessage,
    Json,
    Message,
    SystemMessage,
    ToolMessage,
    UserMessage,
)
from nanocore.providers.base import LLMRequest, LLMResponse
from nanocore.providers.wire import pick
from nanocore.record import Moment, Record


def complete(record: Record) -> Record:
    """Add the kinds of moment that a replay needs, if the record has none of them."""
    if not record.of(kinds.Received):
        record = replace(record, moments=tuple(_with_messages(record)))
    if not record.of(kinds.ToolStart) and not record.of(kinds.StateStart):
        record = replace(record, moments=tuple(_with_tools(record)))
    return record


def definitions(requests: Iterable[kinds.Request | LLMRequest]) -> dict[str, Json]:
    """The tools that were offered, by name. Older records have `custom` tools as they came."""
    tools = (tool for request in requests for tool in request.tools)
    offered = (pick(tool, "function", dict) or pick(tool, "custom", dict) for tool in tools)
    return {tool["name"]: tool for tool in offered if pick(tool, "name", str)}


def told(record: Record, start: kinds.ToolStart) -> str | None:
    """What the model was told of a run that gave no result."""
    later = record.moments[record.moments.index(start) :]
    request = next(
        (m for m in later if isinstance(m, kinds.Request) and m.turn == start.turn), None
    )
    results = _latest_results(request.messages) if request else ()
    return next((result for name, _, result in results if name == start.name), None)


def _with_messages(record: Record) -> Iterator[Moment]:
    """A request belongs to the conversation that it goes on from, or whose turn it tries again."""
    latest: dict[str, list[Message]] = {}
    open_turns: dict[str, list[Message]] = {}  # What each began with, until it has its answer.
    sessions: dict[int, str] = {}
    for moment in record.moments:
        if isinstance(moment, kinds.Response) and _is_an_answer(moment.reply):
            open_turns.pop(sessions.get(moment.number, ""), None)
        if not isinstance(moment, kinds.Request):
            yield moment
        elif said := [_gist(m) for m in moment.messages if not isinstance(m, SystemMessage)]:
            again = [key for key, start in open_turns.items() if start == said]
            known = (key for key, last in reversed(latest.items()) if said[: len(last)] == last)
            session = next(chain(again, known), f"chat:{len(latest) + 1}")
            if not again and said != latest.get(session) and isinstance(said[-1], UserMessage):
                open_turns[session] = said
                yield kinds.Received(said[-1].content, session=session)
            latest[session], sessions[moment.number] = said, session
            yield replace(moment, session=session)


def _is_an_answer(reply: LLMResponse) -> bool:
    return bool(reply.content) and reply.finish_reason == "stop" and not reply.tool_calls


def _with_tools(record: Record) -> Iterator[Moment]:
    numbers, latest = count(1), dict[str, int]()
    for moment in record.moments:
        if isinstance(moment, kinds.Request):
            # An agent may put words of its own, or the user's, after the results.
            said = [*dropwhile(lambda m: m.role in ("user", "system"), moment.messages[::-1])]
            is_new = latest.get(moment.session) != len(said)  # A retry runs nothing again.
            latest[moment.session], offered = len(said), definitions([moment])
            for name, arguments, result in _latest_results(said[::-1] if is_new else ()):
                if name in offered and isinstance(arguments, dict):
                    yield kinds.ToolStart(number := next(numbers), name, arguments)
                    yield kinds.ToolEnd(number, name, result)
        yield moment


def _latest_results(messages: Sequence[Message]) -> Iterator[tuple[str, object, str]]:
    """The name, arguments and result of each call that is answered at the end of a request."""
    results: dict[str, str] = {}
    for message in reversed(messages):
        if not isinstance(message, ToolMessage):
            calls = message.tool_calls if isinstance(message, AssistantMessage) else ()
            yield from ((c.name, c.arguments, results[c.id]) for c in calls if c.id in results)
            return
        results[message.tool_call_id] = message.content


def _gist(message: Message) -> Message:
    """Agents drop reasoning from older messages, and a conversation is the same without it."""
    return AssistantMessage(message.content) if isinstance(message, AssistantMessage) else message
