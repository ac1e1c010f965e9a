"""What differs between servers: what they send, what they want back, and the way to them."""

import json
import sys

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nanocore.agent.loop import AgentLoop
from nanocore.config import load_config
from nanocore.messages import AssistantMessage, ToolCall, ToolMessage, UserMessage
from nanocore.providers import openai_compatible
from nanocore.providers.base import Delta, LLMRequest, ProviderError
from nanocore.providers.content import TagSplitter
from nanocore.providers.openai_compatible import OpenAICompatibleProvider
from nanocore.providers.retry import is_transient
from tests.providers.wire_server import (
    BASE,
    KEY,
    QUESTION,
    chunk,
    client,
    completion,
    events,
    stream,
    streamed,
)

SIGNED = {"extra_content": {"google": {"thought_signature": "c2ln"}}}
CALL = {"id": "a", "type": "function", "function": {"name": "list_dir", "arguments": "{}"}}


def recording(*responses, base=BASE, **options):
    """A client, and the requests that it makes."""
    requests, script = [], iter(responses)

    def answer(request):
        requests.append(request)
        return next(script, completion(content="Done."))

    transport = httpx.MockTransport(answer)
    return OpenAICompatibleProvider(base, KEY, transport=transport, **options), requests


async def sent_back(response, workspace, **options):
    """The reply as the server gets it back, after a restart."""
    provider, requests = recording(response, **options)
    for question in ("What is here?", "Sure?"):
        await AgentLoop(provider, workspace).process_direct(question, stream=True)
    return json.loads(requests[-1].content)["messages"][2]


async def failure(response):
    with pytest.raises(ProviderError) as caught:
        await streamed(client(response))
    return caught.value


# What a server wants back


@pytest.mark.parametrize(
    "chunks",
    [
        None,
        [chunk(tool_calls=[CALL | SIGNED])],
        [chunk(tool_calls=[CALL]), chunk(tool_calls=[SIGNED])],
        [chunk(tool_calls=[CALL | SIGNED]), chunk(tool_calls=[SIGNED])],
    ],
    ids=["whole", "streamed", "late", "repeated"],
)
async def test_a_calls_signature_is_sent_back(chunks, tmp_path):
    response = stream(events(*chunks)) if chunks else completion(tool_calls=[CALL | SIGNED])
    assert (await sent_back(response, tmp_path))["tool_calls"] == [CALL | SIGNED]


async def test_fields_never_heard_of_are_sent_back_but_not_those_for_the_reader(tmp_path):
    call = CALL | {"function": CALL["function"] | {"seal": "x"}}
    response = completion(tool_calls=[call], wax={"a": [1]}, annotations=[{}], channel="final")
    expected = {"role": "assistant", "content": "", "tool_calls": [call], "wax": {"a": [1]}}
    assert await sent_back(response, tmp_path) == expected


async def test_streamed_reasoning_blocks_are_sent_back_whole(tmp_path):
    text = {"type": "reasoning.text", "index": 0, "format": "v1"}
    sealed = [{"type": "reasoning.encrypted", "index": 0, "data": data} for data in "xy"]
    pieces = [text | {"text": "ha"}, text | {"text": "ha"}, text | {"signature": "s"}, *sealed]
    body = events(*(chunk(reasoning_details=[piece]) for piece in pieces), chunk(content="Hi"))
    details = (await sent_back(stream(body), tmp_path))["reasoning_details"]
    assert details == [text | {"text": "haha", "signature": "s"}, *sealed]


@pytest.mark.parametrize(
    ("options", "given", "wanted"),
    [
        ({}, {"reasoning": "Hm."}, {"reasoning": "Hm."}),
        ({}, {"content": "<think>Hm.</think>"}, {}),
        ({"name": "deepseek"}, {}, {"reasoning_content": ""}),
        ({"base": "https://api.moonshot.ai/v1"}, {}, {"reasoning_content": ""}),
        ({"name": "groq"}, {"reasoning": "Hm.", **SIGNED}, {}),
        ({"name": "cerebras"}, {"reasoning_content": "Hm."}, {"reasoning": "Hm."}),
    ],
)
async def test_each_server_gets_reasoning_as_it_wants_it(options, given, wanted, tmp_path):
    message = await sent_back(completion(tool_calls=[CALL], **given), tmp_path, **options)
    assert message == {"role": "assistant", "content": "", "tool_calls": [CALL], **wanted}


@pytest.mark.parametrize(("base", "filled"), [(BASE, True), ("https://api.groq.com/v1", False)])
async def test_the_models_name_counts_only_where_the_address_says_nothing(base, filled):
    provider, requests = recording(base=base)
    await provider.chat(LLMRequest("DeepSeek-R1", (AssistantMessage("Hi"),)))
    assert (b"reasoning_content" in requests[0].content) is filled


async def test_the_configs_name_for_a_provider_tells_the_server(respx_mock, tmp_path):
    file = {"agents": {"defaults": {"model": "m"}}, "providers": {"deepseek": {"apiBase": BASE}}}
    (path := tmp_path / "config.json").write_text(json.dumps(file))
    route = respx_mock.post().mock(completion(content="Hi"))
    await load_config(path).make_provider().chat(LLMRequest("m", (AssistantMessage("Hi"),)))
    assert b'"reasoning_content": ""' in route.calls.last.request.content


async def test_mistral_gets_short_ids_and_no_user_straight_after_a_tool():
    provider, requests = recording(name="mistral")
    asked = AssistantMessage("", (ToolCall("call_1", "f", {}, SIGNED),), "Hm.")
    history = (asked, ToolMessage("x", "call_1", "f"), UserMessage("And?"))
    await streamed(provider, LLMRequest("m", history))
    body = json.loads(requests[0].content)
    assert [m["role"] for m in body["messages"]] == ["assistant", "tool", "assistant", "user"]
    [call], id = body["messages"][0]["tool_calls"], body["messages"][1]["tool_call_id"]
    assert (call["id"], len(id), id.isalnum(), len(call)) == (id, 9, True, 3)
    assert "stream_options" not in body


async def test_azure_has_its_query_after_the_path_and_its_own_header():
    provider, requests = recording(base="https://a.openai.azure.com/d/?api-version=1")
    await provider.chat(QUESTION)
    assert requests[0].url == "https://a.openai.azure.com/d/chat/completions?api-version=1"
    assert requests[0].headers["api-key"] == KEY


# What a server sends


@pytest.mark.parametrize(
    ("pieces", "text", "reasoning"),
    [
        ([[{"type": "text", "text": "Do not "}], "take it."], "Do not take it.", ""),
        ([[{"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}], "4"], "4", "Hm"),
        (["<thi", "nk>private</think>", "Four."], "Four.", "private"),
        (["\n<thought>a < b</thought>\n", "\nFour."], "Four.", "a < b"),
        (["<think>cut off</thi"], "", "cut off</thi"),
        (["Write ", "<think>", " first."], "Write <think> first.", ""),
        ([" <", "th"], " <th", ""),
    ],
)
async def test_text_is_told_from_reasoning_streamed_or_not(pieces, text, reasoning):
    response, deltas = await streamed(client(stream(events(*(chunk(content=p) for p in pieces)))))
    assert (response.content, response.reasoning_content) == (text, reasoning)
    assert "".join(delta.content for delta in deltas if delta.kind == "text") == text
    assert await client(completion(content=pieces)).chat(QUESTION) == response


@given(st.lists(st.sampled_from(["<think>", "</think>", "<", "</t", " ", "a"])), st.integers(1, 9))
def test_tags_are_found_wherever_the_text_is_cut(words, size):
    def letters(pieces):
        tags = TagSplitter()
        deltas = [delta for piece in pieces for delta in tags.feed(piece)] + tags.finish()
        return [Delta(delta.kind, letter) for delta in deltas for letter in delta.content]

    text = "".join(words)
    assert letters(text[at : at + size] for at in range(0, len(text), size)) == letters([text])


@pytest.mark.parametrize(
    "odd",
    [
        chunk(content=7),
        chunk(content=[{"type": "image_url", "image_url": {}}]),
        chunk(content=[{"type": "text", "text": {"value": "not "}}]),
        chunk(audio={"transcript": "not "}),
        chunk(tool_calls=CALL),
        chunk(tool_calls=["list_dir"]),
        chunk(tool_calls=[{"type": "custom", "custom": {"name": "f"}}]),
        chunk("content_filter"),
        chunk("recitation"),
        {"choices": [{"delta": "not "}]},
        {"choices": [{"text": "not "}]},
        {"choices": {"delta": {"content": "not "}}},
        {"type": "content_block_delta", "delta": {"text": "not "}},
        {"message": "Overloaded"},
    ],
    ids=json.dumps,
)
async def test_what_is_not_understood_is_an_error_and_never_a_shorter_reply(odd):
    error = await failure(stream(events(chunk(content="Do "), odd, chunk(content="take it."))))
    assert not is_transient(error)


async def test_chunks_that_hold_no_words_of_the_first_choice_are_passed_over():
    second = {"choices": [{"index": 1, "delta": {"content": "No"}}]}
    quiet = [{"type": "ping"}, {"choices": []}, {"choices": [{"content_filter_results": {}}]}]
    response, _ = await streamed(client(stream(events(*quiet, second, chunk(content="Yes")))))
    assert response.content == "Yes"


@pytest.mark.parametrize(("said", "ours"), [("STOP", "stop"), ("model_length", "length")])
async def test_finish_reasons_are_put_in_our_words(said, ours):
    assert (await client(completion(said, content="a")).chat(QUESTION)).finish_reason == ours


async def test_an_old_style_call_is_a_call_and_odd_arguments_are_not_made_empty():
    old = completion("function_call", function_call={"name": "f", "arguments": [1]})
    response = await client(old).chat(QUESTION)
    assert (response.wants_tools, response.tool_calls) == (True, (ToolCall("", "f", "[1]"),))


# Refusals


@pytest.mark.parametrize(
    "error",
    [
        {"type": "insufficient_quota", "code": "credit_balance_exhausted"},
        {"code": "project_spend_limit_exceeded"},
        {"code": "1113", "message": "Insufficient balance or no resource package."},
    ],
)
async def test_an_empty_account_is_not_waited_for(error):
    refused = await failure(httpx.Response(429, json={"error": error}))
    assert not is_transient(refused)
    assert "Add credit" in str(refused)


async def test_an_error_in_a_list_gives_its_message_and_its_wait():
    error = {"message": "You exceeded your current quota.", "details": [{"retryDelay": "7s"}]}
    refused = await failure(httpx.Response(429, json=[{"error": error}]))
    assert "(You exceeded your current quota.)" in str(refused)
    assert (is_transient(refused), refused.retry_after) == (True, 7)


async def test_an_overflow_is_seen_behind_a_router_and_inside_a_choice():
    error = {"message": "Provider returned error", "metadata": {"raw": "prompt is too long"}}
    refused = await failure(stream(events({"choices": [{"error": error}]})))
    assert refused.is_overflow
    assert "contextWindowTokens" in str(refused)


# Proxies


@pytest.fixture
def proxied(monkeypatch):
    """Makes one request with this environment, and no network. Returns its proxy and its error."""

    async def attempt(base, response=None, **environment):
        used = []

        def answer(request):
            if response is None:
                raise httpx.ConnectError("refused")
            return response

        def network(url, proxy):
            used.append(proxy)
            return httpx.MockTransport(answer)

        for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
            monkeypatch.setenv(name, environment.get(name, ""))
        monkeypatch.setattr(openai_compatible, "_network", network)
        with pytest.raises(ProviderError) as caught:
            await OpenAICompatibleProvider(base).chat(QUESTION)
        return used[0], str(caught.value)

    return attempt


@pytest.mark.parametrize("host", ["127.0.0.1", "LocalHost", "[::1]", "0.0.0.0", "a.inside.test"])
async def test_loopback_and_no_proxy_are_direct(proxied, host):
    proxy, error = await proxied(f"http://{host}:1/v1", all_proxy="p.test", no_proxy=".inside.test")
    assert (proxy, "proxy" in error) == (None, False)


@pytest.mark.parametrize("response", [None, httpx.Response(502)])
async def test_an_error_names_the_proxy_but_not_its_password(proxied, response):
    proxy, error = await proxied("https://model.test", response, https_proxy="me:pw@p.test:3128")
    assert proxy == "http://me:pw@p.test:3128"
    assert "through the proxy p.test:3128" in error
    assert "pw" not in error


@pytest.mark.parametrize(("scheme", "advice"), [("socks5", "socksio"), ("socks4", "socks5://")])
def test_a_proxy_that_cannot_be_used_is_one_clear_line(monkeypatch, scheme, advice):
    monkeypatch.setitem(sys.modules, "socksio", None)
    with pytest.raises(ProviderError, match=f"proxy p.test:1080 is unusable.*{advice}") as caught:
        openai_compatible._network("https://model.test", f"{scheme}://p.test:1080")
    assert not is_transient(caught.value)
