"""OpenAI's Responses: /v1/responses. A request may point at earlier ones, so this has a memory."""

import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from uuid import uuid4

from nanocore.audit.formats import chat
from nanocore.audit.formats.exchange import (
    definition,
    each,
    event,
    halves,
    malformed,
    need,
    text_in,
)
from nanocore.messages import (
    AssistantMessage,
    Json,
    Message,
    SystemMessage,
    ToolCall,
    ToolMessage,
    UserMessage,
)
from nanocore.providers.base import Delta, LLMRequest, LLMResponse, ProviderError, Usage
from nanocore.providers.wire import pick

MAX_KEPT = 1000  # Responses, and output items, that a later request can point at.
INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}


class Responses:
    def __init__(self) -> None:
        self._conversations: dict[str, list[Json]] = {}  # Each response's input and output.
        self._items: dict[str, Json] = {}

    def decode(self, body: Json) -> LLMRequest:
        model, instructions = need(body, "model", str), text_in(body, "instructions")
        messages: list[Message] = [SystemMessage(instructions)] if instructions else []
        for index, item in enumerate(self._input(body)):
            _add(messages, item, f"input[{index}].")
        if not messages:
            raise malformed("input must not be empty.")
        functions = (one for one in each(body, "tools") if _type_of(*one) == "function")
        tools = tuple(definition(tool, "parameters", at) for tool, at in functions)
        return LLMRequest(
            model, tuple(messages), () if body.get("tool_choice") == "none" else tools
        )

    def whole(self, body: Json, reply: LLMResponse) -> Json:
        reason = INCOMPLETE.get(reply.finish_reason)
        response = _begun(body) | {
            "status": "incomplete" if reason else "completed",
            "incomplete_details": reason and {"reason": reason},
            "output": _output(reply),
            "usage": {
                "input_tokens": reply.usage.prompt_tokens,
                "input_tokens_details": {"cached_tokens": reply.usage.cached_tokens},
                "output_tokens": reply.usage.completion_tokens,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": reply.usage.total_tokens,
            },
        }
        self._remember(body, response)
        return response

    def stream(self, body: Json, deltas: list[Delta], reply: LLMResponse | None) -> Iterator[bytes]:
        numbers = count()
        for kind, fields in self._events(body, deltas, reply):
            yield event({"type": f"response.{kind}", "sequence_number": next(numbers), **fields})

    def error(self, error: ProviderError) -> Json:
        return chat.error(error)

    def error_event(self, error: ProviderError, /) -> bytes:
        fields = chat.error(error)  # The reference has them at the top, and SDKs look inside.
        return event(fields["error"] | fields | {"type": "error", "sequence_number": 0})

    def read(self, body: Json, events: list[Json]) -> LLMResponse | None:
        response = pick(events[-1], "response", dict) or events[-1]
        if response.get("status") not in ("completed", "incomplete"):
            return None
        output, messages = pick(response, "output", list), list[Message]()
        for item in output:
            _add(messages, item, "output.")
        self._remember(body, response)
        said = next((m for m in messages if isinstance(m, AssistantMessage)), AssistantMessage(""))
        usage = pick(response, "usage", dict)
        cached = pick(usage.get("input_tokens_details"), "cached_tokens", int)
        counts = Usage(pick(usage, "input_tokens", int), pick(usage, "output_tokens", int), cached)
        ending = "tool_calls" if said.tool_calls else "stop"
        ending = "length" if response["status"] == "incomplete" else ending
        return LLMResponse(said.content, said.tool_calls, "", ending, counts)

    def _input(self, body: Json) -> list[Json]:
        given = need(body, "input", str | list | None) or []
        items = [{"role": "user", "content": given}] if isinstance(given, str) else list(given)
        for index, item in enumerate(items):
            if pick(item, "type", str) == "item_reference":
                if (id := pick(item, "id", str)) not in self._items:
                    raise ProviderError(f"Item with id '{id}' not found.", 404)
                items[index] = self._items[id]
        if body.get("conversation"):
            raise malformed("conversation is not served here. Use previous_response_id.")
        previous = need(body, "previous_response_id", str | None)
        if previous and previous not in self._conversations:
            message = f"Previous response with id '{previous}' not found."
            raise ProviderError(message, 400, code="previous_response_not_found")
        return self._conversations.get(previous, []) + items

    def _remember(self, body: Json, response: Json) -> None:
        output = response.get("output") or []
        if body.get("store") is not False:
            self._conversations[pick(response, "id", str)] = self._input(body) + output
            self._items |= {pick(item, "id", str): item for item in output}
        for kept in self._conversations, self._items:
            while len(kept) > MAX_KEPT:
                del kept[next(iter(kept))]

    def _events(
        self, body: Json, deltas: list[Delta], reply: LLMResponse | None
    ) -> Iterator[tuple[str, Json]]:
        pieces = [delta.content for delta in deltas if delta.kind == "text"]
        so_far: Json = _begun(body) | {"output": _output(LLMResponse("".join(pieces)))}
        response = self.whole(body, reply) if reply else so_far
        for kind in "created", "in_progress":
            yield kind, {"response": _begun(body) | {"id": response["id"]}}
        for index, item in enumerate(response["output"]):
            for kind, fields in _item_events(item, pieces):
                if not reply and kind.endswith(".done"):
                    return
                yield kind, {"output_index": index, **fields}
        if reply:
            yield response["status"], {"response": response}


def _add(messages: list[Message], item: object, at: str) -> None:
    """The items of one reply become one message, and a result joins its call wherever it stands."""
    match _type_of(item, at), pick(item, "role", str):
        case "function_call", _:
            id, name, arguments = (
                need(item, key, str, at) for key in ("call_id", "name", "arguments")
            )
            _add_said(messages, "", ToolCall.parse(id, name, arguments))
        case "function_call_output", _:
            id, place = need(item, "call_id", str, at), len(messages)
            for index in reversed(range(place)):
                if any(call.id == id for call in getattr(messages[index], "tool_calls", ())):
                    later = (n for n in range(index + 1, place) if messages[n].role != "tool")
                    place = next(later, place)
                    break
            messages.insert(place, ToolMessage(text_in(item, "output", at), id, ""))
        case "message", "assistant":
            if text := text_in(item, "content", at):
                _add_said(messages, text)
        case "message", "user":
            messages.append(UserMessage(text_in(item, "content", at)))
        case "message", "system" | "developer":
            messages.append(SystemMessage(text_in(item, "content", at)))
        case "message", _:
            raise malformed(f"{at}role must be system, developer, user or assistant.")


def _add_said(messages: list[Message], text: str, *calls: ToolCall) -> None:
    if messages and isinstance(last := messages[-1], AssistantMessage):
        messages[-1] = replace(
            last, content=last.content + text, tool_calls=last.tool_calls + calls
        )
    else:
        messages.append(AssistantMessage(text, calls))


def _type_of(item: object, at: str) -> str:
    return need(item, "type", str | None, at) or "message"


def _begun(body: Json) -> Json:
    return {
        "id": f"resp_{uuid4().hex}",
        "object": "response",
        "created_at": int(time.time()),
        "model": body["model"],
        "status": "in_progress",
        "error": None,
        "incomplete_details": None,
        "output": [],
        "parallel_tool_calls": True,
        "tool_choice": body.get("tool_choice") or "auto",
        "tools": body.get("tools") or [],
    }


def _output(reply: LLMResponse) -> list[Json]:
    items: list[Json] = []

    def add(prefix: str, kind: str, **fields: object) -> None:
        items.append(
            {"id": f"{prefix}_{uuid4().hex}", "type": kind, "status": "completed"} | fields
        )

    if reply.reasoning_content:
        add("rs", "reasoning", summary=[{"type": "summary_text", "text": reply.reasoning_content}])
    if reply.content or not reply.tool_calls:
        part = {"type": "output_text", "text": reply.content, "annotations": [], "logprobs": []}
        add("msg", "message", role="assistant", content=[part])
    for call in reply.tool_calls:
        add("fc", "function_call", call_id=call.id, name=call.name, arguments=call.arguments_text)
    if reply.finish_reason in INCOMPLETE:
        items[-1]["status"] = "incomplete"
    return items


def _item_events(item: Json, pieces: list[str]) -> Iterator[tuple[str, Json]]:
    at, begun = {"item_id": item["id"]}, item | {"status": "in_progress"}
    match item:
        case {"content": [part]}:
            at |= {"content_index": 0}
            yield "output_item.added", {"item": begun | {"content": []}}
            yield "content_part.added", at | {"part": part | {"text": ""}}
            yield from (("output_text.delta", at | {"delta": p, "logprobs": []}) for p in pieces)
            yield "output_text.done", at | {"text": part["text"], "logprobs": []}
            yield "content_part.done", at | {"part": part}
        case {"summary": [part]}:
            at |= {"summary_index": 0}
            yield "output_item.added", {"item": begun | {"summary": []}}
            yield "reasoning_summary_part.added", at | {"part": part | {"text": ""}}
            yield "reasoning_summary_text.delta", at | {"delta": part["text"]}
            yield "reasoning_summary_text.done", at | {"text": part["text"]}
            yield "reasoning_summary_part.done", at | {"part": part}
        case {"arguments": arguments, "name": name}:
            yield "output_item.added", {"item": begun | {"arguments": ""}}
            for piece in halves(arguments):
                yield "function_call_arguments.delta", at | {"delta": piece}
            yield "function_call_arguments.done", at | {"arguments": arguments, "name": name}
    yield "output_item.done", {"item": item}
