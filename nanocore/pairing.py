"""What makes a list of messages valid: every call has exactly one result, straight after it.

Hosted providers refuse anything else. As history is sent again with every request, one broken
pair would get every later message in the session refused too.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from nanocore.messages import AssistantMessage, Json, Message, ToolCall, ToolMessage, from_dict

INTERRUPTED_RESULT = "Error: interrupted before this tool finished. It may or may not have acted."


def find_faults(
    messages: Sequence[Message | Json], *, stored: bool = False
) -> list[tuple[int, str]]:
    """Name each broken rule, with the index of the message that breaks it.

    In a whole `stored` history a later turn may use an id again, as the model sees only a window.
    """
    faults = []
    used: set[str] = set()
    for index, head, results in _exchanges(messages):
        if stored and head and head.role == "user":
            used.clear()
        waiting = [call.id for call in _calls(head)]
        if _is_empty(head):
            faults.append((index, "is an empty assistant message"))
        for call_id in waiting:
            if call_id in used:
                faults.append((index, f"uses the call id {call_id} a second time"))
            used.add(call_id)
        for place, result in enumerate(results, start=index + 1):
            if result.tool_call_id in waiting:
                waiting.remove(result.tool_call_id)
            else:
                faults.append((place, f"is a result for {result.tool_call_id}, with no open call"))
        faults += [(index, f"calls {call_id}, which has no result") for call_id in waiting]
    return sorted(faults)


def repair(messages: Sequence[Message | Json]) -> list[Message]:
    """Make a valid list, changing as little as possible.

    Results are put in the order of their calls, and a missing one is filled in. Orphan results
    and empty assistant messages are left out.
    """
    repaired: list[Message] = []
    used: set[str] = set()
    for _, head, results in _exchanges(messages):
        if isinstance(head, AssistantMessage) and head.tool_calls:
            answers = [_take_result(call, results) for call in head.tool_calls]
            calls = with_unique_ids(head.tool_calls, used)
            if calls != head.tool_calls:
                head = replace(head, tool_calls=calls)
                pairs = zip(answers, calls, strict=True)
                answers = [replace(answer, tool_call_id=call.id) for answer, call in pairs]
            repaired += [head, *answers]
        elif head and not _is_empty(head):
            repaired.append(head)
    return repaired


def with_unique_ids(calls: Sequence[ToolCall], used: set[str]) -> tuple[ToolCall, ...]:
    """Rename the calls whose ids are blank or in `used`, and add every id to `used`."""
    unique = []
    for call in calls:
        call_id, number = call.id, 1
        while not call_id or call_id in used:
            number += 1
            call_id = f"{call.id or 'call'}_{number}"
        used.add(call_id)
        unique.append(call if call_id == call.id else replace(call, id=call_id))
    return tuple(unique)


def call_ids(messages: Sequence[Message]) -> set[str]:
    return {call.id for message in messages for call in _calls(message)}


def _exchanges(
    messages: Sequence[Message | Json],
) -> Iterator[tuple[int, Message | None, list[ToolMessage]]]:
    """Yield each message with its index and the results that follow it.

    Results at the very start follow nothing, so they come with None.
    """
    head_index, head, results = -1, None, list[ToolMessage]()
    for index, given in enumerate(messages):
        message = from_dict(given) if isinstance(given, dict) else given
        if isinstance(message, ToolMessage):
            results.append(message)
        else:
            yield head_index, head, results
            head_index, head, results = index, message, []
    yield head_index, head, results


def _take_result(call: ToolCall, results: list[ToolMessage]) -> ToolMessage:
    for index, result in enumerate(results):
        if result.tool_call_id == call.id:
            return results.pop(index)
    return ToolMessage(INTERRUPTED_RESULT, call.id, call.name)


def _calls(message: Message | None) -> tuple[ToolCall, ...]:
    return message.tool_calls if isinstance(message, AssistantMessage) else ()


def _is_empty(message: Message | None) -> bool:
    return isinstance(message, AssistantMessage) and not (
        message.content.strip() or message.tool_calls
    )
