"""A failure is known by the server's words, which are those that its users have reported."""

import asyncio
import json

import httpx
import pytest

from nanocore.providers.base import LLMRequest, ProviderError
from nanocore.providers.failures import refusal
from nanocore.providers.fake import FakeProvider, Reply
from nanocore.providers.retry import chat_with_retry, is_transient
from nanocore.workbook.lab import simulate
from tests.agent.parts import Fixed
from tests.providers.wire_server import QUESTION, chunk, client, events, stream, streamed


def refused(status, message, code=None):
    return refusal(json.dumps({"error": {"message": message, "code": code}}), status)


@pytest.mark.parametrize(
    "words",
    [
        "Trying to keep the first 6547 tokens when context the overflows. However, the model is",
        "The number of tokens to keep from the initial prompt is greater than the context length",
        "This model's maximum context length is 8192 tokens. However, your messages resulted in",
        "Your input exceeds the context window of this model",
        "Input tokens exceed the configured limit of 272000 tokens",
        "Invalid 'messages[3].content': string too long.",
        "prompt is too long: 213462 tokens > 200000 maximum",
        "Input is too long for requested model.",
        "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575)",
        "This model's maximum prompt length is 131072 but the request contains 537812 tokens",
        "Please reduce the length of the messages or completion",
        "request (4476 tokens) exceeds the available context size (4096 tokens)",
        "prompt token count of 12000 exceeds the limit of 8000",
        "invalid params, context window exceeds limit",
        "Your request exceeded model token limit: 262144",
        "Prompt contains 40000 tokens, too large for model with 32768 maximum context length",
        "The input (9000 tokens) is longer than the model's context length (8192 tokens).",
        "The decoder prompt (length 5000) is longer than the maximum model length of 4096.",
        "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4096.",
        "Range of input length should be [1, 30720]",
        "Prompt exceeds max length",
        "tokens in request more than max tokens allowed",
        "too many tokens: size limit exceeded by 11326 tokens.",
        "The gateway tried again. " * 30 + "prompt is too long",
    ],
)
def test_an_overflow_is_known_and_not_sent_again(words):
    for error in (refused(400, words), refused(500, words)):
        assert (error.is_overflow, is_transient(error)) == (True, False)
        assert "Send a shorter message, or use a model" in str(error)


@pytest.mark.parametrize("status", [413, 429])
def test_a_request_over_a_whole_minutes_allowance_is_an_overflow(status):
    words = "Request too large for gpt-4o on tokens per min (TPM): Limit 3000, Requested 5120."
    error = refused(status, words, "rate_limit_exceeded")
    assert (error.is_overflow, is_transient(error)) == (True, False)
    assert "the account's limit on tokens a minute" in str(error)


@pytest.mark.parametrize(
    ("status", "words", "transient"),
    [
        (429, "Rate limit reached on tokens per min: Limit 3000, Used 2900, Requested 512", True),
        (429, "This would exceed 30,000 input tokens per minute. Reduce the prompt length", True),
        (500, "ThrottlingException: Too many tokens, please wait before trying again.", True),
        (504, "Timeout exceeded while awaiting headers: context deadline exceeded", True),
        (500, "Timeout exceeded or context canceled", True),
        (400, "max_tokens is too large: 99999. This model supports at most 16384", False),
        (400, "Invalid 'messages[2].tool_calls[0].id': string too long.", False),
        (402, "Prompt tokens limit exceeded: 9000 > 4000", False),
        (400, "tool_use_failed: Failed to call a function.", True),
    ],
)
def test_other_failures_are_no_overflow(status, words, transient):
    error = refused(status, words)
    assert (error.is_overflow, is_transient(error)) == (False, transient)


@pytest.mark.parametrize(
    "choice",
    [
        {"finish_reason": "function_call_filter: MALFORMED_FUNCTION_CALL"},
        {"finish_reason": "UNEXPECTED_TOOL_CALL"},
        {"finish_reason": "stop", "native_finish_reason": "MALFORMED_FUNCTION_CALL"},
    ],
)
async def test_a_broken_tool_call_is_asked_for_again(choice):
    with pytest.raises(ProviderError, match="broken tool call") as caught:
        await streamed(client(stream(events({"choices": [{"delta": {}} | choice]}))))
    assert is_transient(caught.value)


@pytest.mark.parametrize(
    "words",
    [
        "Invalid schema for function 'b': None is not of type 'object'.",
        "tools.1.custom.input_schema: JSON schema is invalid.",
        "GenerateContentRequest.tools[0].function_declarations[1].parameters: missing field.",
    ],
)
async def test_a_tool_that_the_server_refuses_is_left_out(words):
    tools = tuple(Fixed(name).definition() for name in "abc")
    provider = FakeProvider([Reply(error=words, status=400), "Hi."])
    await chat_with_retry(provider, LLMRequest("m", QUESTION.messages, tools))
    assert provider.requests[1].tools == (tools[0], tools[2])


def every_minute(piece, times):
    async def body():
        for _ in range(times):
            await asyncio.sleep(60)
            yield piece
        yield events(chunk("stop"))

    headers = {"Content-Type": "text/event-stream"}
    return simulate(streamed(client(httpx.Response(200, content=body(), headers=headers))))[0]


@pytest.mark.parametrize("idle", [b": keep-alive\n\n", events(chunk(content=""), done=False)])
def test_keep_alives_do_not_hold_a_request_open_but_a_slow_reply_does(idle):
    assert every_minute(events(chunk(content="a"), done=False), 20).content == "a" * 20
    with pytest.raises(ProviderError, match="wrote nothing for 600 s") as caught:
        every_minute(idle, 20)
    assert is_transient(caught.value)
