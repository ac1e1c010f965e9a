import asyncio

from nanocore import LLMRequest, LLMResponse, ProviderError
from nanocore.providers.base import Delta

# Each row: the failures in order, the kind of delta before each, and the expected outcome.
BUSY = {"status": 502}
TABLE = [
    *(([{"status": s}], None, ("ok", 2, 1)) for s in (None, 408, 409, 429, 500, 599)),
    ([{"status": 404}], None, ("error 500 number 1", 1, 0)),
    ([{"status": 503, "code": "insufficient_quota"}], None, ("error 500 number 1", 1, 0)),
    ([BUSY] * 30, None, ("error 500 number 4", 4, 7)),
    ([BUSY | {"retry_after": 61}, BUSY], None, ("ok", 3, 62)),
    ([BUSY], "text", ("error 500 number 1", 1, 0)),
    ([BUSY], "reasoning", ("ok", 2, 1)),
]


class Flaky:
    def __init__(self, failures, kind=None):
        self.failures, self.kind, self.attempts = list(failures), kind, 0

    async def chat(self, request, on_delta=None):
        self.attempts += 1
        if not self.failures:
            return LLMResponse("ok")
        if self.kind:
            await on_delta(Delta(self.kind, "x"))
        raise ProviderError(f"error 500 number {self.attempts}", **self.failures.pop(0))


async def ignore(delta):
    pass


async def test_table(chat):
    clock = asyncio.get_running_loop().time
    for failures, kind, expected in TABLE:
        provider, began = Flaky(failures, kind), clock()
        try:
            outcome = (await chat(provider, LLMRequest("m", ()), ignore)).content
        except ProviderError as error:
            outcome = str(error)
        assert (outcome, provider.attempts, clock() - began) == expected


async def test_timeout(chat):
    provider = Flaky([BUSY] * 3)
    work = asyncio.wait_for(chat(provider, LLMRequest("m", ())), 2)
    await asyncio.gather(work, asyncio.sleep(100), return_exceptions=True)
    assert provider.attempts == 2
