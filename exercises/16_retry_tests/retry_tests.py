"""Exercise 16: test the retries. README.md has the task."""

import asyncio
from collections.abc import Awaitable, Callable

import pytest

from nanocore import FakeProvider, LLMRequest, LLMResponse, ProviderError, Reply, UserMessage
from nanocore.providers.base import Delta

Chat = Callable[..., Awaitable[LLMResponse]]

REQUEST = LLMRequest("model-a", (UserMessage("Hello."),))


async def test_an_answer_is_returned_at_once(chat: Chat) -> None:
    """Rule 1."""
    provider = FakeProvider([Reply("Hi.")])
    response = await chat(provider, REQUEST)
    assert response.content == "Hi."
    assert len(provider.requests) == 1
    assert asyncio.get_running_loop().time() == 0


async def test_a_passing_failure_is_retried(chat: Chat) -> None:
    """Rule 2. Then add tests of your own for the other rules."""
    raise NotImplementedError
