"""OpenAI's Responses: /v1/responses. A request may point at earlier ones, so this has a memory."""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import cast
from uuid import uuid4

from nanocore.audit.formats import chat
from nanocore.audit.formats.fields import add_said, definition, each, malformed, need, text_in
from nanocore.audit.formats.sending import COMMENT, Event, halves, in_order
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
    NAME = "responses"
    KEEP_ALIVE = COMMENT

    def __init__(self) -> None:
        # The items of each response and conversation. As interned JSON, each is held only once.
        self._histories: dict[str, list[str]] = {}
        self._items: dict[str, Json] = {}

    def decode(self, body: Json) -> LLMRequest:
        model, instructions = need(body, "model", str), text_in(body, "instructions")
        messages: list[Message] = [SystemMessage(instructions)] if instructions else []
        for index, item in enumerate(self._input(body)):
            _add(messages, item, f"input[{index}].")
        if not messages:
            raise malformed("input must not be empty.")
        tools = tuple(
            definition(tool, "parameters", at, tool["type"] == "custom")
            for tool, at, _ in _tools(body)
        )
        return LLMRequest(model, tuple(messages), tools)

    def whole(self, body: Json, reply: LLMResponse, quirks: frozenset[str]) -> Json:
        reason = INCOMPLETE.get(reply.finish_reason)
        response = _begun(body) | {
            "status": "incomplete" if reason else "completed",
            "incomplete_details": reason and {"reason": reason},
            "output": _output(reply, body),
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

    def stream(
        self, body: Json, deltas: list[Delta], reply: LLMResponse | None, quirks: frozenset[str]
    ) -> Iterator[Event]:
        pieces = [delta.content for delta in deltas if delta.kind == "text"]
        so_far = _output(LLMResponse("".join(pieces)), body) if pieces else []
        response = self.whole(body, reply, quirks) if reply else _begun(body) | {"output": so_far}
        begun = {"response": _begun(body) | {"id": response["id"]}}
        output = response["output"]
        items = [_item_events(item, index, pieces) for index, item in enumerate(output)]
        said = sum("call_id" not in item for item in output)  # The calls come last.
        events = [("created", begun), ("in_progress", begun), *chain(*items[:said])]
        events += in_order(items[said:], quirks)
        events += [(str(response["status"]), {"response": response})] if reply else []
        for number, (kind, fields) in enumerate(events):
            is_last = fields.get("output_index", said) >= min(said, len(output) - 1)
            closes = is_last and kind.endswith((".done", "completed", "incomplete"))
            if closes and not reply:
                return
            text = fields["delta"] if kind == "output_text.delta" else ""
            data = {"type": f"response.{kind}", "sequence_number": number, **fields}
            yield Event(data, text, closes)

    def error(self, error: ProviderError, /) -> Json:
        return chat.error(error)

    def error_events(self, body: Json, error: ProviderError, /) -> Iterator[Event]:
        fields = chat.error(error)  # The reference has them at the top, and SDKs look inside.
        yield Event(fields["error"] | fields | {"type": "error", "sequence_number": 0})
        reason = {"code": error.code or "server_error", "message": str(error)}
        failed = _begun(body) | {"status": "failed", "error": reason}
        yield Event({"type": "response.failed", "sequence_number": 0, "response": failed})

    def read(self, body: Json, events: list[Json]) -> LLMResponse | None:
        response = pick(events[-1], "response", dict) or events[-1]
        if response.get("status") not in ("completed", "incomplete"):
            return None
        output, messages = pick(response, "output", list), list[Message]()
        for item in output:
            _add(messages, item, "output.")
        with suppress(ProviderError):  # It builds on a response from before we began to watch.
            self._remember(body, response)
        said = next((m for m in messages if isinstance(m, AssistantMessage)), AssistantMessage(""))
        usage = pick(response, "usage", dict)
        cached = pick(usage.get("input_tokens_details"), "cached_tokens", int)
        counts = Usage(pick(usage, "input_tokens", int), pick(usage, "output_tokens", int), cached)
        ending = "tool_calls" if said.tool_calls else "stop"
        if response["status"] == "incomplete":
            reason = pick(response.get("incomplete_details"), "reason", str)
            ending = "length" if reason in ("", INCOMPLETE["length"]) else reason
        return LLMResponse(said.content, said.tool_calls, said.reasoning_content, ending, counts)

    def _input(self, body: Json) -> list[Json]:
        given = need(body, "input", str | list | None) or []
        items = [{"role": "user", "content": given}] if isinstance(given, str) else list(given)
        for index, item in enumerate(items):
            if _type_of(item, f"input[{index}].") == "item_reference":
                if (id := pick(item, "id", str)) not in self._items:
                    raise ProviderError(f"Item with id '{id}' not found.", 404)
                items[index] = self._items[id]
        previous = need(body, "previous_response_id", str | None)
        if previous and previous not in self._histories:
            message = f"Previous response with id '{previous}' not found."
            raise ProviderError(message, 400, code="previous_response_not_found")
        return [*map(json.loads, self._histories.get(previous or _conversation(body), ())), *items]

    def _remember(self, body: Json, response: Json) -> None:
        output = cast(list[Json], pick(response, "output", list))
        if body.get("store") is not False:
            history = [sys.intern(json.dumps(item)) for item in (*self._input(body), *output)]
            for id in filter(None, [pick(response, "id", str), _conversation(body)]):
                self._histories.pop(id, None)  # So that a conversation in use is not the oldest.
                self._histories[id] = history
            self._items |= {pick(item, "id", str): item for item in output}
        for kept in self._histories, self._items:
            while len(kept) > MAX_KEPT:
                del kept[next(iter(kept))]


def _conversation(body: Json) -> str:
    return pick(body, "conversation", str) or pick(body.get("conversation"), "id", str)


def _tools(holder: Json, at: str = "", namespace: str = "") -> Iterator[tuple[Json, str, str]]:
    """Each tool that the agent runs itself, with its place and its namespace."""
    for tool, place in each(holder, "tools", at):
        match need(tool, "type", str, place):
            case "function" | "custom":
                yield tool, place, namespace
            case "namespace":
                yield from _tools(tool, place, need(tool, "name", str, place))


def _add(messages: list[Message], item: object, at: str) -> None:
    """The items of one reply become one message, and a result joins its call wherever it stands."""
    match _type_of(item, at), pick(item, "role", str):
        case "function_call", _:
            id, name, arguments = (
                need(item, key, str, at) for key in ("call_id", "name", "arguments")
            )
            add_said(messages, "", "", ToolCall.parse(id, name, arguments))
        case "custom_tool_call", _:
            id, name, text = (need(item, key, str, at) for key in ("call_id", "name", "input"))
            add_said(messages, "", "", ToolCall(id, name, {"input": text}))
        case "reasoning", _:
            if thought := text_in(item, "summary", at) or text_in(item, "content", at):
                add_said(messages, "", thought)
        case "function_call_output" | "custom_tool_call_output", _:
            id, place = need(item, "call_id", str, at), len(messages)
            for index in reversed(range(place)):
                if any(call.id == id for call in getattr(messages[index], "tool_calls", ())):
                    later = (n for n in range(index + 1, place) if messages[n].role != "tool")
                    place = next(later, place)
                    break
            messages.insert(place, ToolMessage(text_in(item, "output", at), id, ""))
        case "message", "assistant":
            if text := text_in(item, "content", at):
                add_said(messages, text, "")
        case "message", "user":
            messages.append(UserMessage(text_in(item, "content", at)))
        case "message", "system" | "developer":
            messages.append(SystemMessage(text_in(item, "content", at)))
        case "message", _:
            raise malformed(f"{at}role must be system, developer, user or assistant.")


def _type_of(item: object, at: str) -> str:
    kind: str | None = need(item, "type", str | None, at)
    is_reference = pick(item, "id", str) and not pick(item, "role", str)
    return kind or ("item_reference" if is_reference else "message")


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


def _output(reply: LLMResponse, body: Json) -> list[Json]:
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
    offered = {tool["name"]: (tool["type"], namespace) for tool, _, namespace in _tools(body)}
    for call in reply.tool_calls:
        kind, namespace = offered.get(call.name, ("function", ""))
        fields = {"call_id": call.id, "name": call.name}
        fields |= {"namespace": namespace} if namespace else {}
        if kind == "custom":
            add("ctc", "custom_tool_call", input=pick(call.arguments, "input", str), **fields)
        else:
            add("fc", "function_call", arguments=call.arguments_text, **fields)
    if reply.finish_reason in INCOMPLETE:
        items[-1]["status"] = "incomplete"
    return items


def _item_events(item: Json, index: int, pieces: list[str]) -> Iterator[tuple[str, Json]]:
    where = {"output_index": index}
    at, begun = where | {"item_id": item["id"]}, item | {"status": "in_progress"}
    match item:
        case {"content": [part]}:
            at |= {"content_index": 0}
            yield "output_item.added", where | {"item": begun | {"content": []}}
            yield "content_part.added", at | {"part": part | {"text": ""}}
            yield from (("output_text.delta", at | {"delta": p, "logprobs": []}) for p in pieces)
            yield "output_text.done", at | {"text": part["text"], "logprobs": []}
            yield "content_part.done", at | {"part": part}
        case {"summary": [part]}:
            at |= {"summary_index": 0}
            yield "output_item.added", where | {"item": begun | {"summary": []}}
            yield "reasoning_summary_part.added", at | {"part": part | {"text": ""}}
            yield "reasoning_summary_text.delta", at | {"delta": part["text"]}
            yield "reasoning_summary_text.done", at | {"text": part["text"]}
            yield "reasoning_summary_part.done", at | {"part": part}
        case {"arguments": arguments, "name": name}:
            yield "output_item.added", where | {"item": begun | {"arguments": ""}}
            for piece in halves(arguments):
                yield "function_call_arguments.delta", at | {"delta": piece}
            yield "function_call_arguments.done", at | {"arguments": arguments, "name": name}
        case {"input": text}:
            yield "output_item.added", where | {"item": begun | {"input": ""}}
            yield "custom_tool_call_input.delta", at | {"delta": text}
            yield "custom_tool_call_input.done", at | {"input": text}
    yield "output_item.done", where | {"item": item}
