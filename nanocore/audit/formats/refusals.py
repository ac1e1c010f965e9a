"""The table of what each provider refuses in a request that it can read.

No hosted service was called: a row's source is an SDK's types, or a GitHub issue that quotes the
400. A refusal that has no such source is left out, since a verdict rests on each row.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, cast

from nanocore.audit.formats.fields import malformed
from nanocore.audit.formats.shapes import named_tool
from nanocore.messages import AssistantMessage, Json, Message, ToolCall, ToolMessage
from nanocore.providers.base import LLMRequest, ProviderError
from nanocore.providers.wire import pick


@dataclass(frozen=True)
class Asked:
    body: Json
    request: LLMRequest
    reasoning: dict[str, set[str]]  # By the id of each call so far, what must come back with it.


Faults = Iterator[str]
Check = Callable[[Asked], Faults]


@dataclass(frozen=True)
class Row:
    formats: list[str]
    source: str
    check: Check


TABLE: list[Row] = []


def first_fault(format: str, asked: Asked) -> ProviderError | None:
    faults = (fault for row in TABLE if format in row.formats for fault in row.check(asked))
    return next((malformed(f"invalid request: {fault}") for fault in faults), None)


def signature(thinking: str) -> str:
    return hashlib.sha256(thinking.encode(errors="replace")).hexdigest()


def _row(formats: str, source: str) -> Callable[[Check], None]:
    return lambda check: TABLE.append(Row(formats.split(), source, check))


@_row("chat responses anthropic", "continuedev/continue 11785, openclaw/openclaw 9672")
def unpaired_call(asked: Asked) -> Faults:
    head, waiting = 0, list[str]()
    for index, message in enumerate([*asked.request.messages, None]):
        if not isinstance(message, ToolMessage):
            yield from (f"messages[{head}] calls {id}, which has no result" for id in waiting)
            head, waiting = index, [call.id for call in _calls(message)]
        elif message.tool_call_id in waiting:
            waiting.remove(message.tool_call_id)
        else:
            yield f"messages[{index}] is a result for {message.tool_call_id}, with no open call"


@_row("chat responses", "agno-agi/agno 5116, earendil-works/pi 9057")
def call_id_twice_in_one_reply(asked: Asked) -> Faults:
    for index, message in enumerate(asked.request.messages):
        if len(calls := _calls(message)) > 1:
            for id in _repeated(call.id for call in calls):
                yield f"messages[{index}] uses the call id {id} a second time"


@_row("anthropic", "anthropics/claude-code 28515, HKUDS/nanobot 4356")
def bad_call_id(asked: Asked) -> Faults:
    ids = [call.id for message in asked.request.messages for call in _calls(message)]
    yield from (f"tool_use ids must be unique, and {id} is not" for id in _repeated(ids))
    for id in ids:
        if not re.fullmatch(r"[\w-]+", id, re.ASCII):
            yield f"the tool_use id '{id}' must be made of letters, digits, _ and -"


@_row("responses", "vercel/ai 13307")
def item_twice(asked: Asked) -> Faults:
    ids = (pick(item, "id", str) for item in pick(asked.body, "input", list))
    yield from (f"input has the item {id} twice" for id in _repeated(filter(None, ids)))


@_row("chat", "run-llama/llama_index 17555, vercel/ai 13744, openai/openai-node 1341")
def null_content_or_no_calls(asked: Asked) -> Faults:
    for index, message in enumerate(asked.body["messages"]):
        if message.get("tool_calls") == []:
            yield f"messages[{index}].tool_calls is an empty array"
        if message.get("content") is None and message["role"] != "function":
            instead = map(message.get, ("tool_calls", "function_call", "refusal", "audio"))
            if message["role"] != "assistant" or not any(instead):
                yield f"messages[{index}].content must be a string, and is null"


@_row("responses", "openai: FunctionCallOutput, EasyInputMessageParam")
def null_output(asked: Asked) -> Faults:
    for index, item in enumerate(cast(list[Json], pick(asked.body, "input", list))):
        name = "output" if pick(item, "type", str) == "function_call_output" else "content"
        if (name == "output" or pick(item, "role", str)) and item.get(name) is None:
            yield f"input[{index}].{name} must be a string, and is null"


@_row("anthropic", "vercel/ai 14950, anthropics/claude-code 59812, home-assistant/core 175637")
def empty_content(asked: Asked) -> Faults:
    for index, message in enumerate(messages := asked.body["messages"]):
        may_be_empty = message["role"] == "assistant" and index == len(messages) - 1
        if not (message["content"] or may_be_empty):
            yield f"messages[{index}] is empty, which only a last assistant message may be"
        if any(b["type"] == "text" and not pick(b, "text", str).strip() for b in _blocks(message)):
            yield f"messages[{index}] has a text block that is empty or only white space"


@_row("anthropic", "aliasrobotics/cai 182, and the guide to tool use")
def text_before_a_result(asked: Asked) -> Faults:
    for index, message in enumerate(asked.body["messages"]):
        are_results = [block["type"] == "tool_result" for block in _blocks(message)]
        if are_results != sorted(are_results, reverse=True):
            yield f"messages[{index}]: a tool_result must come before any text"


@_row("chat responses anthropic", "anomalyco/opencode 14630")
def half_a_surrogate_pair(asked: Asked) -> Faults:
    for index, message in enumerate(asked.request.messages):
        if not message.content.isascii() and re.search("[\ud800-\udfff]", message.content):
            yield f"messages[{index}] has half of a surrogate pair, so the body is not valid JSON"


@_row("anthropic", "openai/openai-agents-js 770, anthropic: ThinkingBlockParam")
def thinking_lost(asked: Asked) -> Faults:
    ours = {signature(text) for texts in asked.reasoning.values() for text in texts}
    for index, message in enumerate(asked.body["messages"]):
        blocks = _blocks(message)
        is_ours = any(pick(block, "id", str) in asked.reasoning for block in blocks)
        for block in (block for block in blocks if block["type"] == "thinking"):
            signed, due = pick(block, "signature", str), signature(pick(block, "thinking", str))
            if not signed or (signed != due and (is_ours or signed in ours)):
                yield f"messages[{index}] has a thinking block that is unsigned or was changed"
    # Only the tool loop that is going on needs its thinking.
    loop = [*takewhile(lambda m: m.role != "user", reversed(asked.request.messages))]
    if loop and isinstance(loop[0], ToolMessage):
        yield from _without_reasoning(loop, asked, "thinking block")
        # Of calls that another server made, we know only what the request says.
        if not asked.reasoning and pick(asked.body.get("thinking"), "type", str) == "enabled":
            kinds = {b["type"] for message in asked.body["messages"] for b in _blocks(message)}
            if not kinds & {"thinking", "redacted_thinking"}:
                yield "thinking is enabled, so a tool loop must begin with its thinking block"


@_row("chat responses", "HKUDS/nanobot 3665 (DeepSeek), continuedev/continue 11785")
def reasoning_lost(asked: Asked) -> Faults:
    yield from _without_reasoning(asked.request.messages, asked, "reasoning, as on DeepSeek")


@_row("chat responses", "openai: FunctionDefinition.name")
def bad_function_name(asked: Asked) -> Faults:
    yield from _bad_names(asked, longest=64)


@_row("anthropic", "home-assistant/core 147760, danny-avila/LibreChat 13162")
def bad_tool_name(asked: Asked) -> Faults:
    yield from _bad_names(asked, longest=128)
    yield from (f"two tools are named {name}" for name in _repeated(_of_tools(asked, "name")))


@_row("chat", "zed-industries/zed 32946")
def too_many_tools(asked: Asked) -> Faults:
    if len(asked.request.tools) > 128:
        yield f"tools has {len(asked.request.tools)} items, and the limit is 128"


@_row("chat responses anthropic", "nspady/google-calendar-mcp 39")
def choice_at_a_schemas_top(asked: Asked) -> Faults:
    for name, schema in zip(_of_tools(asked, "name"), _of_tools(asked, "parameters"), strict=True):
        for word in sorted({"anyOf", "oneOf", "allOf"} & schema.keys()):
            yield f"the schema of the tool {name} has {word} at its top"
        if schema.get("type", "object") != "object":
            yield f"the schema of the tool {name} must have the type object"


@_row("chat responses", "spacelift-io/spacectl 402, PrefectHQ/fastmcp 2464")
def array_without_items(asked: Asked) -> Faults:
    for name, schema in zip(_of_tools(asked, "name"), _of_tools(asked, "parameters"), strict=True):
        for part in (parts := [schema]):
            if "array" in (part.get("type"), *pick(part, "type", list)) and "items" not in part:
                yield f"the schema of the tool {name} has an array with no items"
            inner = [part.get("items"), *pick(part, "anyOf", list)]
            inner += pick(part, "properties", dict).values()
            parts += [one for one in inner if isinstance(one, dict)]


@_row("chat responses anthropic", "both SDKs' types for tool_choice")
def unknown_tool_chosen(asked: Asked) -> Faults:
    if (name := named_tool(asked.body)) and name not in _of_tools(asked, "name"):
        yield f"tool_choice names {name}, which is not among the tools"


@_row("chat", "BerriAI/litellm 5803")
def stream_options_without_a_stream(asked: Asked) -> Faults:
    if asked.body.get("stream_options") and not asked.body.get("stream"):
        yield "stream_options is only allowed when stream is true"


@_row("anthropic", "anthropic: MessageCreateParams.max_tokens")
def no_max_tokens(asked: Asked) -> Faults:
    if not isinstance(asked.body.get("max_tokens"), int):
        yield "max_tokens is required, as a whole number"


def _without_reasoning(messages: Iterable[Message], asked: Asked, called: str) -> Faults:
    for message in messages:
        if isinstance(message, AssistantMessage):
            for call in message.tool_calls:
                owed = asked.reasoning.get(call.id, {""})
                if not any(text.strip() in message.reasoning_content for text in owed):
                    yield f"the call {call.id} must be sent back with its {called}"


def _bad_names(asked: Asked, longest: int) -> Faults:
    for name in _of_tools(asked, "name"):
        if len(name) > longest or not re.fullmatch(r"[\w-]+", name, re.ASCII):
            yield f"the tool name '{name}' must be 1 to {longest} letters, digits, _ and -"


def _of_tools(asked: Asked, field: str) -> list[Any]:
    return [tool["function"][field] for tool in asked.request.tools]


def _blocks(message: Json) -> list[Json]:
    if isinstance(content := message["content"], list):
        return content
    return [{"type": "text", "text": content}] if content else []


def _calls(message: Message | None) -> tuple[ToolCall, ...]:
    return message.tool_calls if isinstance(message, AssistantMessage) else ()


def _repeated(values: Iterable[str]) -> list[str]:
    return [value for value, times in Counter(values).items() if times > 1]
