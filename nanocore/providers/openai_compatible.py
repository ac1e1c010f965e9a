"""One request to a server that speaks Chat Completions, such as DeepSeek, Ollama or llama.cpp.

    wire.py writes the request > sse.py cuts the stream into events > assembly.py joins them

Nothing here retries. That is left to retry.py.
"""

import functools
from collections.abc import AsyncIterator, Iterable

import httpx

from nanocore.messages import Json
from nanocore.providers.assembly import Assembly
from nanocore.providers.base import Delta, LLMRequest, LLMResponse, OnDelta, ProviderError
from nanocore.providers.failures import CHECK_ADDRESS, quote, refusal
from nanocore.providers.fragments import MergeFragments, merge_fragments
from nanocore.providers.sse import EventSplitter
from nanocore.providers.wire import encode_request
from nanocore.security.secrets import keep_secret

# A stream spends some 300 bytes on each token, so this leaves room for 400,000 of them.
MAX_RESPONSE_BYTES = 128_000_000
# The limit is on silence, not on the whole reply. A local model can be slow to begin.
TIMEOUT = httpx.Timeout(300, connect=10)

# Loading the certificates takes far longer than making a client, so it is done once.
_ssl_context = functools.cache(httpx.create_ssl_context)


class OpenAICompatibleProvider:
    """The real client. Each request has its own connection, so there is nothing to close.

    `extra_body` adds fields to every request, `merge_fragments` joins streamed tool calls, and
    `transport` takes the place of the network.
    """

    def __init__(
        self,
        api_base: str,
        api_key: str = "",
        *,
        extra_body: Json | None = None,
        merge_fragments: MergeFragments = merge_fragments,
        transport: httpx.AsyncBaseTransport | None = None,
    ) -> None:
        keep_secret(api_key)
        self._url = api_base.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
        self._api_key = api_key
        self._extra_body = extra_body or {}
        self._merge_fragments = merge_fragments
        self._transport = transport

    async def chat(self, request: LLMRequest, on_delta: OnDelta | None = None) -> LLMResponse:
        body = encode_request(request, on_delta is not None, self._extra_body)
        try:
            async with (
                self._client() as client,
                client.stream("POST", self._url, content=body) as response,
            ):
                if not response.is_success:
                    retry_after = response.headers.get("Retry-After", "")
                    raise refusal(await _text(response), response.status_code, retry_after)
                return await self._read(response, on_delta)
        except httpx.InvalidURL:
            raise ProviderError(f"the address is not valid. {CHECK_ADDRESS}", 400) from None
        except httpx.RequestError as error:
            host, reason = error.request.url.netloc.decode(), str(error) or type(error).__name__
            advice = "Check that the server is running, and apiBase in the config."
            report = f"the connection to {host} failed ({quote(reason)}). {advice}"
            raise ProviderError(report) from None  # httpx's error holds the request's headers.

    async def _read(self, response: httpx.Response, on_delta: OnDelta | None) -> LLMResponse:
        assembly = Assembly(self._merge_fragments)

        async def show(deltas: Iterable[Delta]) -> None:
            for delta in deltas:
                if on_delta:
                    await on_delta(delta)

        # A server may answer a request for a stream with one body, or with a web page.
        content_type = response.headers.get("Content-Type", "")
        if on_delta is None or content_type.startswith(("application/json", "text/html")):
            await show(assembly.add_body(await _text(response)))
        else:
            splitter = EventSplitter()
            async for chunk in _chunks(response):
                for event in splitter.feed(chunk):
                    await show(assembly.add_event(event))
                if assembly.done:
                    break
        last_deltas, reply = assembly.finish()
        await show(last_deltas)
        return reply

    def _client(self) -> httpx.AsyncClient:
        headers = {"Content-Type": "application/json"}
        if self._api_key:
            headers["Authorization"] = f"Bearer {self._api_key}"
        if self._transport:
            return httpx.AsyncClient(headers=headers, timeout=TIMEOUT, transport=self._transport)
        return httpx.AsyncClient(headers=headers, timeout=TIMEOUT, verify=_ssl_context())


async def _chunks(response: httpx.Response) -> AsyncIterator[bytes]:
    size = 0
    async for chunk in response.aiter_bytes():
        size += len(chunk)
        if size > MAX_RESPONSE_BYTES:
            report = f"the answer is over {MAX_RESPONSE_BYTES:,} bytes. {CHECK_ADDRESS}"
            raise ProviderError(report, response.status_code)
        yield chunk


async def _text(response: httpx.Response) -> str:
    return b"".join([chunk async for chunk in _chunks(response)]).decode("utf-8-sig", "replace")
