"""What the runtime relies on in a provider. The fake and the real client are both held to it."""

import json

import httpx
import pytest
import respx

from nanocore.messages import ToolCall
from nanocore.providers.base import Delta, LLMResponse, ProviderError, Usage
from nanocore.providers.fake import FakeProvider, Reply
from nanocore.providers.openai_compatible import OpenAICompatibleProvider
from nanocore.providers.retry import chat_with_retry, is_transient
from nanocore.security.secrets import keep_secret
from tests.providers import wire_server as wire
from tests.providers.wire_server import KEY, QUESTION, streamed


def on_the_wire(reply, stream):
    if reply.error:
        error = {"error": {"message": reply.error, "code": reply.code}}
        headers = {"Retry-After": str(reply.retry_after or "")}
        return httpx.Response(reply.status, json=error, headers=headers)
    calls = [
        {"index": index, "id": c.id, "function": {"name": c.name, "arguments": c.arguments_text}}
        for index, c in enumerate(reply.tool_calls)
    ]
    finish = reply.finish_reason or ("tool_calls" if calls else "stop")
    usage = reply.usage.to_dict() | {"prompt_cache_hit_tokens": reply.usage.cached_tokens}
    texts, rest = reply.deltas or [reply.text], {"reasoning_content": reply.reasoning}
    if not stream:
        return wire.completion(finish, usage, content="".join(texts), tool_calls=calls, **rest)
    chunks = [wire.chunk(**rest), *(wire.chunk(content=text) for text in texts)]
    return wire.stream(wire.events(*chunks, wire.chunk(finish, tool_calls=calls), {"usage": usage}))


@pytest.fixture(params=["fake", "real"])
def answering(request):
    """Makes a provider that gives these replies in turn."""

    def real(replies):
        script = iter(replies)
        mock.post(wire.URL).side_effect = lambda sent: on_the_wire(
            next(script), json.loads(sent.content).get("stream")
        )
        return OpenAICompatibleProvider(wire.BASE, KEY)

    with respx.mock() as mock:
        yield FakeProvider if request.param == "fake" else real


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (Reply("Hi"), LLMResponse("Hi")),
        (Reply(), LLMResponse()),
        (Reply("Hi", reasoning="Hmm"), LLMResponse("Hi", reasoning_content="Hmm")),
        (Reply("Hi", usage=Usage(9, 2, 4)), LLMResponse("Hi", usage=Usage(9, 2, 4))),
        (Reply("H", finish_reason="length"), LLMResponse("H", finish_reason="length")),
        (
            Reply(tool_calls=[ToolCall("a", "f", '{"x": 1}'), ToolCall("b", "g", '{"x')]),
            LLMResponse(
                tool_calls=(ToolCall("a", "f", {"x": 1}), ToolCall("b", "g", '{"x')),
                finish_reason="tool_calls",
            ),
        ),
    ],
)
async def test_the_response_is_the_same_streamed_or_not(answering, reply, expected):
    provider = answering([reply, reply])
    assert await provider.chat(QUESTION) == expected
    assert (await streamed(provider))[0] == expected


async def test_deltas_come_in_order_and_none_is_empty(answering):
    _, deltas = await streamed(answering([Reply(deltas=["One", "", " two"], reasoning="Hmm")]))
    assert deltas == [Delta("reasoning", "Hmm"), Delta("text", "One"), Delta("text", " two")]


async def test_a_failure_is_one_attempt_and_keeps_status_code_and_wait(answering):
    provider = answering([Reply(error="Slow", status=429, code="rate", retry_after=7), Reply("Hi")])
    with pytest.raises(ProviderError, match="Slow") as caught:
        await provider.chat(QUESTION)
    assert (caught.value.status, caught.value.code, caught.value.retry_after) == (429, "rate", 7)
    assert (await provider.chat(QUESTION)).content == "Hi"


async def test_only_one_layer_retries(answering):
    script = iter([Reply(error="Slow", status=429, retry_after=0.001)] * 10)
    with pytest.raises(ProviderError):
        await chat_with_retry(answering(script), QUESTION)
    assert len(list(script)) == 10 - 4


async def test_a_400_that_mentions_15000_is_hopeless(answering):
    with pytest.raises(ProviderError) as caught:
        await answering([Reply(error="over 15000 tokens", status=400)]).chat(QUESTION)
    assert not is_transient(caught.value)


async def test_an_error_never_quotes_the_key(answering):
    keep_secret(KEY)
    with pytest.raises(ProviderError, match=r"Bad key \[redacted\]"):
        await answering([Reply(error=f"Bad key {KEY}", status=401)]).chat(QUESTION)
