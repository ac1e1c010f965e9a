"""Exercise 16: test the retries."""

import asyncio
from collections.abc import Awaitable, Callable

import pytest

from nanocore import FakeProvider, LLMRequest, LLMResponse, ProviderError, Reply, UserMessage
from nanocore.providers.base import Delta, OnDelta

Chat = Callable[..., Awaitable[LLMResponse]]

REQUEST = LLMRequest("model-a", (UserMessage("Hello."),))


def now() -> float:
    return asyncio.get_running_loop().time()


class Timed(FakeProvider):
    """Fails as it is told to and then answers, so that a wrong retry shows. Notes each attempt."""

    def __init__(self, *failures: Reply) -> None:
        super().__init__([*failures, Reply("Hi.")])
        self.times: list[float] = []

    async def chat(self, request: LLMRequest, on_delta: OnDelta | None = None) -> LLMResponse:
        self.times.append(now())
        return await super().chat(request, on_delta)


class Screen(list[str]):
    async def show(self, delta: Delta) -> None:
        self.append(delta.content)


async def test_an_answer_is_returned_at_once(chat: Chat) -> None:
    provider = Timed()
    response = await chat(provider, REQUEST)
    assert (response.content, provider.times, now()) == ("Hi.", [0], 0)


@pytest.mark.parametrize("status", [None, 408, 409, 429, 500, 503])
async def test_a_passing_failure_is_retried(chat: Chat, status: int | None) -> None:
    provider = Timed(Reply(error="not now", status=status))
    response = await chat(provider, REQUEST)
    assert (response.content, provider.requests) == ("Hi.", [REQUEST, REQUEST])


@pytest.mark.parametrize(
    "failure",
    [
        Reply(error="wrong key", status=401),
        Reply(error="15000 tokens are too many", status=400),
        Reply(error="no credit", status=429, code="insufficient_quota"),
    ],
)
async def test_a_hopeless_failure_is_raised_at_once(chat: Chat, failure: Reply) -> None:
    provider = Timed(failure)
    with pytest.raises(ProviderError, match=failure.error):
        await chat(provider, REQUEST)
    assert (provider.times, now()) == ([0], 0)


async def test_the_fourth_failure_is_the_last(chat: Chat) -> None:
    provider = Timed(*(Reply(error=f"failure {n}", status=503) for n in (1, 2, 3, 4)))
    with pytest.raises(ProviderError, match="failure 4"):
        await chat(provider, REQUEST)
    assert provider.times == [0, 1, 3, 7]
    assert now() == 7


@pytest.mark.parametrize(("asked", "waited"), [(0.5, 0.5), (20, 20), (3600, 60)])
async def test_the_server_may_set_the_wait(chat: Chat, asked: float, waited: float) -> None:
    provider = Timed(Reply(error="slow down", status=429, retry_after=asked))
    await chat(provider, REQUEST)
    assert provider.times == [0, waited]


async def test_text_is_never_repeated(chat: Chat) -> None:
    screen = Screen()
    with pytest.raises(ProviderError):
        await chat(Timed(Reply("Half", error="cut off")), REQUEST, screen.show)
    assert screen == ["Half"]


async def test_reasoning_does_not_prevent_a_retry(chat: Chat) -> None:
    screen = Screen()
    await chat(Timed(Reply(reasoning="Hmm.", error="cut off")), REQUEST, screen.show)
    assert screen == ["Hmm.", "Hi."]


async def test_cancelling_ends_the_attempts(chat: Chat) -> None:
    provider = Timed(Reply(error="busy", status=503))
    task = asyncio.ensure_future(chat(provider, REQUEST))
    await asyncio.sleep(0.5)
    task.cancel()
    await asyncio.sleep(60)  # Long enough for any attempt that is still to come.
    assert task.cancelled()
    assert provider.times == [0]
