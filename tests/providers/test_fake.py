"""The fake provider: scripted, and as strict as a hosted one."""

import pytest

from nanocore.messages import AssistantMessage, UserMessage
from nanocore.providers.base import Delta, LLMRequest, ProviderError
from nanocore.providers.fake import FakeProvider, Reply
from tests.agent.parts import called, result_of

REQUEST = LLMRequest("m", (UserMessage("Hi."),))


async def test_a_script_is_followed_to_its_end_and_the_requests_are_kept():
    fake = FakeProvider(["One.", Reply("Two.")])
    assert [(await fake.chat(REQUEST)).content for _ in range(2)] == ["One.", "Two."]
    with pytest.raises(ProviderError, match="no reply to request 3"):
        await fake.chat(REQUEST)
    assert fake.requests == [REQUEST] * 3


async def test_a_function_answers_from_the_request():
    fake = FakeProvider(lambda request: request.messages[-1].content.upper())
    assert (await fake.chat(REQUEST)).content == "HI."


async def test_reasoning_and_then_text_are_streamed_and_the_response_is_whole():
    seen = []

    async def on_delta(delta):
        seen.append(delta)

    response = await FakeProvider([Reply(deltas="ab", reasoning="Hm.")]).chat(REQUEST, on_delta)
    assert seen == [Delta("reasoning", "Hm."), Delta("text", "a"), Delta("text", "b")]
    assert response.message == AssistantMessage("ab", (), "Hm.")


@pytest.mark.parametrize("reply", [Reply(error="No."), Reply("No.", finish_reason="error")])
async def test_it_fails_on_request(reply):
    with pytest.raises(ProviderError, match="No"):
        await FakeProvider([reply]).chat(REQUEST)


@pytest.mark.parametrize("bad", [called("a"), result_of("a"), AssistantMessage("")])
async def test_an_invalid_request_gets_a_400_and_uses_no_reply(bad):
    fake = FakeProvider(["Hello."])
    with pytest.raises(ProviderError, match=r"messages\[1\]") as caught:
        await fake.chat(LLMRequest("m", (*REQUEST.messages, bad)))
    assert caught.value.status == 400
    assert (await fake.chat(REQUEST)).content == "Hello."
