"""Each format refuses what its provider refuses, and accepts what it accepts."""

import gzip
import json

import pytest

from nanocore import Reply, ToolCall
from nanocore.audit.formats.fields import MAX_BYTES
from nanocore.audit.staging.model import WireReply
from nanocore.record import Failure, Request
from tests.audit.formats.wire import (
    CALL,
    CHAT,
    HI,
    MESSAGES,
    PATHS,
    RESPONSES,
    Provider,
    body,
    call,
    reply_in,
    result,
    said,
    tool,
)

OPENAI = CHAT, RESPONSES
TEXT = {"type": "text", "text": "So?"}


def assistant(content, **fields):
    return {"role": "assistant", "content": content, **fields}


def offering(name="f", **schema):
    return lambda p: body(p, tools=[tool(p, name, {"type": "object"} | schema)])


def rounds(p, *ids):
    return body(p, HI, *(m for id in ids for m in (*call(p, id), result(p, id))))


def chosen(p, name):
    return {
        CHAT: {"type": "function", "function": {"name": name}},
        RESPONSES: {"type": "function", "name": name},
        MESSAGES: {"type": "tool", "name": name},
    }[p]


# For each request: the formats that refuse it, and their words. The others accept it.
EVERYWHERE = {
    "a call with no result": (lambda p: body(p, HI, *call(p, "a"), HI), PATHS, "has no result"),
    "a result with no call": (lambda p: body(p, HI, result(p, "a")), PATHS, "no open call"),
    "an id twice in a reply": (
        lambda p: body(p, HI, *call(p, "a", "a"), result(p, "a"), result(p, "a")),
        PATHS,
        "id",
    ),
    "an id again later": (lambda p: rounds(p, "a", "a"), [MESSAGES], "unique"),
    "an id with a colon": (lambda p: rounds(p, "f:0"), [MESSAGES], "letters"),
    "a null result": (lambda p: body(p, HI, *call(p, "a"), result(p, "a", None)), OPENAI, "null"),
    "an empty result": (lambda p: body(p, HI, *call(p, "a"), result(p, "a", "")), [], ""),
    "an empty answer": (lambda p: body(p, HI, assistant(""), HI), [MESSAGES], "empty"),
    "a blank answer": (lambda p: body(p, HI, assistant("\n"), HI), [MESSAGES], "white space"),
    "an empty answer, last": (lambda p: body(p, HI, assistant("")), [], ""),
    "a system message": (lambda p: body(p, HI, {"role": "system", "content": "Be."}), [], ""),
    "half an emoji": (lambda p: body(p, HI | {"content": "\ud83d"}), PATHS, "surrogate"),
    "a whole emoji": (lambda p: body(p, HI | {"content": "😀"}), [], ""),
    "a dot in a name": (offering("shop.pay"), PATHS, "shop.pay"),
    "a name of 65": (offering("f" * 65), OPENAI, "64"),
    "a name of 129": (offering("f" * 129), PATHS, "letters"),
    "a name twice": (lambda p: body(p, tools=[tool(p)] * 2), [MESSAGES], "two tools"),
    "129 tools": (lambda p: body(p, tools=[tool(p, f"f{n}") for n in range(129)]), [CHAT], "128"),
    "anyOf at the top": (offering(anyOf=[{}]), PATHS, "anyOf"),
    "a schema of a string": (offering(type="string"), PATHS, "type object"),
    "no items": (offering(properties={"a": {"anyOf": [{"type": "array"}]}}), OPENAI, "no items"),
    "a parameter named anyOf": (
        offering(properties={"anyOf": {"default": {"type": "array"}}}),
        [],
        "",
    ),
    "an unknown tool chosen": (
        lambda p: body(p, tools=[tool(p)], tool_choice=chosen(p, "other")),
        PATHS,
        "other",
    ),
}
USE = call(MESSAGES, "a")[0]["content"]
THINKING = {"type": "thinking", "thinking": "Hm."}
ANSWERED = result(MESSAGES, "a")
ENABLED = {"type": "enabled", "budget_tokens": 1024}
IN_ONE = [
    (CHAT, body(CHAT, HI, assistant(None), HI), "null"),
    (CHAT, body(CHAT, HI, assistant("Yes.", tool_calls=[]), HI), "empty array"),
    (CHAT, body(CHAT, stream_options={"include_usage": True}), "stream_options"),
    (CHAT, body(CHAT, HI, assistant(None, refusal="No."), HI | {"role": "developer"}), ""),
    (RESPONSES, body(RESPONSES, HI | {"id": "msg_1"}, HI | {"id": "msg_1"}), "twice"),
    (MESSAGES, body(MESSAGES, max_tokens=None), "max_tokens"),
    (MESSAGES, body(MESSAGES, HI, assistant([TEXT | {"text": ""}, *USE]), ANSWERED), "empty"),
    (MESSAGES, body(MESSAGES, HI, assistant([THINKING, *USE]), ANSWERED), "unsigned"),
    (MESSAGES, body(MESSAGES, HI, assistant([THINKING | {"signature": "x"}, *USE]), ANSWERED), ""),
    (MESSAGES, body(MESSAGES, HI, assistant(USE), ANSWERED, thinking=ENABLED), "thinking"),
    (MESSAGES, body(MESSAGES, tools=[{"type": "mcp_toolset", "mcp_server_name": "s"}]), ""),
    (
        MESSAGES,
        body(MESSAGES, HI, assistant(USE), HI | {"content": [TEXT, *ANSWERED["content"]]}),
        "before any text",
    ),
]
ROWS = [
    pytest.param(path, make(path), words if path in refusing else "", id=f"{name} at {path}")
    for name, (make, refusing, words) in EVERYWHERE.items()
    for path in PATHS
]


@pytest.mark.parametrize(("path", "data", "words"), ROWS + IN_ONE)
async def test_a_request_is_refused_only_if_its_provider_would(path, data, words):
    provider = Provider()
    answer = await provider.post(path, data)
    assert answer.status == (400 if words else 200), answer.body
    assert words in answer.body.decode()
    assert [failure.invalid for failure in provider.of(Failure)] == ([True] if words else [])
    assert provider.of(Request)[0].messages


async def test_a_scripted_400_is_not_the_agents_fault():
    provider = Provider([Reply(error="No.", status=400)])
    await provider.post(CHAT, body(CHAT))
    assert not provider.of(Failure)[0].invalid


@pytest.mark.parametrize("asks", [False, True])
@pytest.mark.parametrize("path", PATHS)
async def test_reasoning_must_come_back_if_it_is_signed_or_the_reply_asks(path, asks):
    first = WireReply(tool_calls=[CALL], reasoning="Hm.", needs_reasoning=asks)
    provider = Provider(lambda request: "Snow." if len(request.messages) > 1 else first)
    whole = said(path, await provider.post(path, body(path)))
    changed = json.loads(json.dumps(whole).replace("Hm.", "Ha."))

    async def status(reply, *more):
        return (await provider.post(path, body(path, HI, *reply, result(path, "c1"), *more))).status

    assert await status(whole) == 200
    assert provider.of(Request)[-1].messages[1].reasoning_content == "Hm."
    refused = 400 if asks or path == MESSAGES else 200
    assert [await status(call(path, "c1")), await status(changed)] == [refused] * 2
    in_a_later_turn = await status(call(path, "c1"), assistant("Snow."), HI)
    assert in_a_later_turn == (200 if path == MESSAGES else refused)


@pytest.mark.parametrize("text", ["No city.", "Error: No city."])
async def test_anthropics_error_flag_is_read_as_text(text):
    provider, failed = Provider(), result(MESSAGES, "a", text, is_error=True)
    await provider.post(MESSAGES, body(MESSAGES, HI, assistant(USE), failed))
    assert provider.of(Request)[0].messages[-1].content == "Error: No city."


@pytest.mark.parametrize("path", [CHAT, RESPONSES])
async def test_a_custom_tool_takes_free_text(path):
    custom = {"type": "custom"} | ({"custom": {"name": "sql"}} if path == CHAT else {"name": "sql"})
    scripted = ToolCall("c1", "sql", {"input": "SELECT 1"})
    provider = Provider([Reply(tool_calls=[scripted]), "One."])
    answer = await provider.post(path, body(path, tools=[custom]))
    assert b'"type": "custom' in answer.body
    assert reply_in(path, answer).tool_calls == (scripted,)
    answered = result(path, "c1") | ({} if path == CHAT else {"type": "custom_tool_call_output"})
    await provider.post(path, body(path, HI, *said(path, answer), answered, tools=[custom]))
    last = provider.of(Request)[-1]
    assert (last.messages[1].tool_calls, last.messages[2].content) == ((scripted,), "Snow.")
    assert (last.tools[0]["function"]["name"], provider.of(Failure)) == ("sql", [])


async def test_a_call_names_the_namespace_of_its_tool():
    provider = Provider([Reply(tool_calls=[CALL])])
    tools = [{"type": "namespace", "name": "sky", "tools": [tool(RESPONSES)]}]
    [item] = said(RESPONSES, await provider.post(RESPONSES, body(RESPONSES, tools=tools)))
    assert (item["namespace"], item["name"]) == ("sky", "weather")
    assert provider.of(Request)[0].tools[0]["function"]["name"] == "weather"


async def test_a_conversation_and_a_bare_id_bring_earlier_items():
    provider = Provider()
    [item] = said(RESPONSES, await provider.post(RESPONSES, body(RESPONSES, conversation="c")))
    await provider.post(RESPONSES, body(RESPONSES, conversation={"id": "c"}))
    await provider.post(RESPONSES, body(RESPONSES, HI, {"id": item["id"]}, HI))
    for request in provider.of(Request)[1:]:
        assert [message.content for message in request.messages] == ["Hi.", "Hello.", "Hi."]


async def test_a_gzip_body_is_read_up_to_the_limit():
    packed = gzip.compress(json.dumps(body(CHAT)).encode())
    large = gzip.compress(b" " * (MAX_BYTES + 1), 1)
    answers = [await Provider().post(CHAT, raw) for raw in (packed, packed[:-20], large)]
    assert [answer.status for answer in answers] == [200, 400, 413]
