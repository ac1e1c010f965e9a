import json
import time
import traceback
from email.utils import formatdate

import httpx
import pytest

from nanocore.agent.loop import AgentLoop
from nanocore.messages import AssistantMessage, ToolCall, ToolMessage, UserMessage
from nanocore.providers import openai_compatible
from nanocore.providers.base import Delta, LLMRequest, ProviderError, Usage
from nanocore.providers.fragments import Fragment
from nanocore.providers.openai_compatible import OpenAICompatibleProvider
from nanocore.providers.retry import is_transient
from tests.providers.wire_server import (
    BASE,
    KEY,
    QUESTION,
    URL,
    chunk,
    client,
    completion,
    events,
    stream,
    streamed,
)


def call(id="", name="", arguments=""):
    return {"index": 0, "id": id, "function": {"name": name, "arguments": arguments}}


async def failure(response):
    with pytest.raises(ProviderError) as caught:
        await streamed(client(response))
    return caught.value


def sent(route):
    return json.loads(route.calls.last.request.content.decode("utf-8"))


@pytest.mark.parametrize("base", [BASE, f"{BASE}/", URL])
async def test_a_plain_request_has_the_key_and_no_stream_options(respx_mock, base):
    route = respx_mock.post(URL).mock(completion(content="Hi"))
    await OpenAICompatibleProvider(base, KEY, extra_body={"seed": 1}).chat(QUESTION)
    assert route.calls.last.request.headers["Authorization"] == f"Bearer {KEY}"
    assert sent(route) == {
        "model": "m",
        "messages": [{"role": "user", "content": "Hello"}],
        "seed": 1,
    }


async def test_a_streamed_request_asks_for_usage_and_may_be_answered_whole(respx_mock):
    route = respx_mock.post(URL).mock(completion(content="Hi"))
    _, deltas = await streamed(OpenAICompatibleProvider(BASE))
    assert (sent(route)["stream"], sent(route)["stream_options"]) == (True, {"include_usage": True})
    assert "Authorization" not in route.calls.last.request.headers
    assert deltas == [Delta("text", "Hi")]


async def test_reasoning_is_sent_back_after_a_restart(respx_mock, tmp_path):
    route = respx_mock.post(URL)
    route.side_effect = [
        completion("tool_calls", reasoning_content="Look.", tool_calls=[call("a", "list_dir")]),
        completion(content="Empty.", reasoning="Tell."),
        completion(content="Yes."),
    ]
    for question in ("What is here?", "Sure?"):
        await AgentLoop(OpenAICompatibleProvider(BASE), tmp_path).process_direct(question)
    replies = [message for message in sent(route)["messages"] if message["role"] == "assistant"]
    assert replies[0]["reasoning_content"] == "Look."
    assert replies[1] == {"role": "assistant", "content": "Empty.", "reasoning": "Tell."}
    assert "list_dir" in [tool["function"]["name"] for tool in sent(route)["tools"]]


@pytest.mark.parametrize("arguments", ['{"path": "a', "[1]", '{"x": NaN}'])
async def test_a_broken_call_in_the_history_is_sent_as_valid_json(respx_mock, arguments):
    route = respx_mock.post(URL).mock(completion(content="Hi"))
    broken = AssistantMessage("", (ToolCall.parse("a", "", arguments),))
    history = (UserMessage("Go"), broken, ToolMessage("Error", "a", ""))
    await OpenAICompatibleProvider(BASE).chat(LLMRequest("m", history))
    function = sent(route)["messages"][1]["tool_calls"][0]["function"]
    assert function == {"name": "unnamed", "arguments": "{}"}


async def test_half_an_emoji_is_never_sent(respx_mock):
    route = respx_mock.post(URL).mock(completion(content="Hi"))
    reply = AssistantMessage("\ude00", (ToolCall("a", "f", {"x": "\ud83d"}),), "\ud83d")
    history = (UserMessage("😀\ud83d"), reply, ToolMessage("\ud83d", "a", "f"))
    await OpenAICompatibleProvider(BASE).chat(LLMRequest("m", history))
    body = route.calls.last.request.content.decode("utf-8")
    assert (body.count("\ufffd"), body.count("😀"), body.count("\\ud")) == (5, 1, 0)


async def test_an_emoji_split_over_two_deltas_is_joined():
    body = events(chunk(content="a\ud83d"), chunk(content="\ude00"))
    _, deltas = await streamed(client(stream(body)))
    assert [delta.content for delta in deltas] == ["a", "😀"]


async def test_running_totals_are_not_added_up():
    totals = [
        chunk() | {"usage": {"completion_tokens": n, "prompt_tokens_details": None}} for n in (6, 8)
    ]
    response, _ = await streamed(client(stream(events(*totals, {"usage": None}))))
    assert response.usage == Usage(completion_tokens=8)


async def test_two_ids_at_index_zero_are_two_calls():
    chunks = [chunk(tool_calls=[call(id, "f", {"x": id})]) for id in "ab"]
    response, _ = await streamed(client(stream(events(*chunks))))
    assert response.wants_tools
    assert response.tool_calls == (ToolCall("a", "f", {"x": "a"}), ToolCall("b", "f", {"x": "b"}))


async def test_the_merging_of_fragments_can_be_swapped():
    def merge(fragments):
        assert fragments == [Fragment(0, "a", "f", "{"), Fragment(arguments="}")]
        return [ToolCall("mine", "g", {})]

    body = events(chunk(tool_calls=[call("a", "f", "{")]), chunk(tool_calls=[call(arguments="}")]))
    response, _ = await streamed(client(stream(body), merge_fragments=merge))
    assert response.tool_calls == (ToolCall("mine", "g", {}),)


@pytest.mark.parametrize(
    "pieces",
    [
        [],
        [events(chunk(content="Half"), done=False)],
        [events(chunk(content="Half"), done=False), httpx.ReadError("")],
        [events(chunk("stop"), done=False)[:-9]],
        [events(chunk("insufficient_system_resource", content="Half"))],
        [events(chunk(content="Half"), {"error": {"message": "Overloaded"}})],
    ],
)
async def test_half_an_answer_is_a_failure_worth_retrying(pieces):
    assert is_transient(await failure(stream(*pieces)))


@pytest.mark.parametrize("error", [{"code": 400}, {"type": "invalid_request_error"}])
async def test_a_refusal_inside_a_stream_is_hopeless(error):
    assert not is_transient(await failure(stream(events({"error": error}))))


@pytest.mark.parametrize(
    "body", ["<html>Sign in</html>", "[]", '{"choices": [3]}', "[" * 100_000], ids=range(4)
)
async def test_an_answer_that_is_no_completion_points_at_the_address(body):
    error = await failure(httpx.Response(200, html=body))
    assert "Check apiBase" in str(error)
    assert not is_transient(error)


async def test_blank_lines_may_come_before_a_body():
    response = httpx.Response(200, content=b"\n\n" + completion(content="Hi").content)
    assert (await client(response).chat(QUESTION)).content == "Hi"


async def test_an_answer_past_the_size_limit_is_refused(monkeypatch):
    monkeypatch.setattr(openai_compatible, "MAX_RESPONSE_BYTES", 1000)
    error = await failure(stream(b"data: ", b"x" * 1000, AssertionError("read on")))
    assert "over 1,000 bytes" in str(error)
    assert not is_transient(error)


async def test_retry_after_may_be_a_date_or_nonsense():
    async def wait(value):
        return (await failure(httpx.Response(429, headers={"Retry-After": value}))).retry_after

    assert 3000 < await wait(formatdate(time.time() + 3600, usegmt=True)) <= 3600
    assert [await wait(value) for value in ("soon", "-1", "nan", formatdate(0))] == [None] * 4


@pytest.mark.parametrize("size", [1, 7, 100])
async def test_a_key_that_the_server_echoes_is_neither_shown_nor_stored(size, tmp_path):
    text, shown = f"sk-w is {KEY}{KEY} sk-", []
    pieces = [text[at : at + size] for at in range(0, len(text), size)]
    chunks = [chunk(**{field: piece}) for field in ("reasoning", "content") for piece in pieces]
    halves = [call("a", "f", '{"x": "' + KEY[:9]), call(arguments=KEY[9:] + '"}') | {"seal": KEY}]
    script = iter([stream(events(*chunks, chunk(tool_calls=halves))), stream(events(*chunks))])
    transport = httpx.MockTransport(lambda request: next(script))

    async def on_progress(progress):
        shown.append(progress)

    agent = AgentLoop(OpenAICompatibleProvider(BASE, KEY, transport=transport), tmp_path)
    reply = await agent.process_direct("Go.", stream=True, on_progress=on_progress)
    assert reply.content == "sk-w is [redacted][redacted] sk-"
    streams = {type(progress): "" for progress in shown}
    for progress in shown:
        streams[type(progress)] += getattr(progress, "content", repr(progress))
    assert KEY not in repr(streams) + agent.sessions.path("cli:direct").read_text()
    assert "".join(streams.values()).count("[redacted]") == 4 * 2 + 2  # Texts, and the call.


async def test_shortening_an_error_leaves_no_half_of_the_key():
    error = await failure(httpx.Response(401, text="x\n" * 145 + KEY))
    assert KEY[:8] not in "".join(traceback.format_exception(error))
    assert "\n" not in str(error)
