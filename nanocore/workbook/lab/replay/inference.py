"""A record made on the model's side has requests alone. They show the messages and the tools."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count

from nanocore import record as kinds
from nanocore.messages import AssistantMessage, Message, SystemMessage, ToolMessage, UserMessage
from nanocore.record import Moment, Record


def complete(record: Record) -> Record:
    """Add the kinds of moment that a replay needs, if the record has none of them."""
    if not record.of(kinds.Received):
        record = replace(record, moments=tuple(_with_messages(record)))
    if not record.of(kinds.ToolStart) and not record.of(kinds.StateStart):
        record = replace(record, moments=tuple(_with_tools(record)))
    return record


def told(record: Record, start: kinds.ToolStart) -> str | None:
    """What the model was told of a run that gave no result."""
    later = record.moments[record.moments.index(start) :]
    request = next(
        (m for m in later if isinstance(m, kinds.Request) and m.turn == start.turn), None
    )
    results = _latest_results(request.messages) if request else ()
    return next((result for name, _, result in results if name == start.name), None)


def _with_messages(record: Record) -> Iterator[Moment]:
    """A request belongs to the conversation whose last request it goes on from."""
    latest: dict[str, list[Message]] = {}
    for moment in record.moments:
        if not isinstance(moment, kinds.Request):
            yield moment
            continue
        said = [_gist(m) for m in moment.messages if not isinstance(m, SystemMessage)]
        known = (key for key, before in reversed(latest.items()) if said[: len(before)] == before)
        session = next(known, f"chat:{len(latest) + 1}")
        if said and said != latest.get(session) and isinstance(said[-1], UserMessage):
            yield kinds.Received(said[-1].content, session=session)
        latest[session] = said
        yield replace(moment, session=session)


def _with_tools(record: Record) -> Iterator[Moment]:
    numbers, latest = count(1), dict[str, int]()
    for moment in record.moments:
        if isinstance(moment, kinds.Request) and latest.get(moment.session) != len(moment.messages):
            latest[moment.session] = len(moment.messages)  # A retry runs nothing again.
            offered = {tool["function"]["name"] for tool in moment.tools}
            for name, arguments, result in _latest_results(moment.messages):
                if name in offered and isinstance(arguments, dict):
                    yield kinds.ToolStart(number := next(numbers), name, arguments)
                    yield kinds.ToolEnd(number, name, result)
        yield moment


def _latest_results(messages: tuple[Message, ...]) -> Iterator[tuple[str, object, str]]:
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
