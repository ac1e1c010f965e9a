"""One request to a server that speaks Chat Completions, such as DeepSeek, Ollama or llama.cpp.

    wire.py writes the request > sse.py cuts the stream into events > assembly.py joins them

Nothing here retries. That is left to retry.py.
"""

import asyncio
import functools
from collections.abc import AsyncIterator, Iterable

import httpx

from nanocore.messages import Json
from nanocore.providers.assembly import Assembly
from nanocore.providers.base import Delta, LLMRequest, LLMResponse, OnDelta, ProviderError
from nanocore.providers.failures import CHECK_ADDRESS, TRY_LATER, quote, refusal
from nanocore.providers.fragments import MergeFragments, merge_fragments
from nanocore.providers.servers import Server, find_server
from nanocore.providers.sse import EventSplitter
from nanocore.providers.wire import encode_request
from nanocore.proxies import no_certificates, proxy_for
from nanocore.security.secrets import keep_secret

# A stream spends some 300 bytes on each token, so this leaves room for 400,000 of them.
MAX_RESPONSE_BYTES = 128_000_000
# The limit is on silence, not on the whole reply. A local model can be slow to begin.
TIMEOUT = httpx.Timeout(300, connect=10)
# A server can send keep-alives for ever, and they are no silence.
MAX_STALL_S = 600

CHECK_SERVER = "Check that the server is running, and apiBase in the config."
CHECK_PROXY = "Check the proxy, or add the server to NO_PROXY."

# Loading the certificates takes far longer than making a client, so it is done once.
_ssl_context = functools.cache(httpx.create_ssl_context)


class OpenAICompatibleProvider:
    """The real client. Each request has its own connection, so there is nothing to close.

    `extra_body` adds fields to every request, `merge_fragments` joins streamed tool calls, and
    `transport` takes the place of the network. `name` helps to tell which server this is.
    """

    def __init__(
        self,
        api_base: str,
        api_key: str = "",
        *,
        name: str = "",
        extra_body: Json | None = None,
        merge_fragments: MergeFragments = merge_fragments,
        transport: httpx.AsyncBaseTransport | None = None,
    ) -> None:
        keep_secret(api_key)
        path, mark, query = api_base.partition("?")
        path = path.rstrip("/").removesuffix("/chat/completions")
        self._url = f"{path}/chat/completions{mark}{query}"
        self._name = name
        self._api_key = api_key
        self._extra_body = extra_body or {}
        self._merge_fragments = merge_fragments
        self._transport = transport

    async def chat(self, request: LLMRequest, on_delta: OnDelta | None = None) -> LLMResponse:
        try:
            server = find_server(httpx.URL(self._url).host, self._name, request.model)
        except httpx.InvalidURL:
            raise ProviderError(f"the address is not valid. {CHECK_ADDRESS}", 400) from None
        body = encode_request(request, on_delta is not None, self._extra_body, server)
        proxy = None if self._transport else proxy_for(self._url)
        via = f" through the proxy {_host(proxy)}" if proxy else ""
        try:
            async with (
                asyncio.timeout(MAX_STALL_S) as stall,
                self._client(server, proxy) as client,
                client.stream("POST", self._url, content=body) as response,
            ):
                if not response.is_success:
                    retry_after = response.headers.get("Retry-After", "")
                    raise refusal(await _text(response), response.status_code, retry_after, via)
                return await self._read(response, on_delta, stall)
        except TimeoutError:
            raise ProviderError(
                f"the model wrote nothing for {MAX_STALL_S} s. {TRY_LATER}"
            ) from None
        except httpx.RequestError as error:
            reason = quote(str(error) or type(error).__name__)
            advice = CHECK_PROXY if proxy else CHECK_SERVER
            report = f"the connection to {_host(self._url)}{via} failed ({reason}). {advice}"
            raise ProviderError(report) from None  # httpx's error holds the request's headers.

    async def _read(
        self, response: httpx.Response, on_delta: OnDelta | None, stall: asyncio.Timeout
    ) -> LLMResponse:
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
                size = assembly.size
                for event in splitter.feed(chunk):
                    await show(assembly.add_event(event))
                if assembly.done:
                    break
                if assembly.size > size:
                    stall.reschedule(asyncio.get_running_loop().time() + MAX_STALL_S)
        last_deltas, reply = assembly.finish()
        await show(last_deltas)
        return reply

    def _client(self, server: Server, proxy: str | None) -> httpx.AsyncClient:
        headers = {"Content-Type": "application/json"}
        if self._api_key:
            headers["Authorization"] = f"Bearer {self._api_key}"
        if self._api_key and server.key_header:
            headers[server.key_header] = self._api_key
        transport = self._transport or _network(self._url, proxy)
        return httpx.AsyncClient(headers=headers, timeout=TIMEOUT, transport=transport)


def _network(url: str, proxy: str | None) -> httpx.AsyncBaseTransport:
    try:
        return httpx.AsyncHTTPTransport(verify=no_certificates(url) or _ssl_context(), proxy=proxy)
    except ImportError:
        advice = "It needs a package. Run: pip install socksio"
    except (ValueError, httpx.InvalidURL):
        advice = "Give it as http://HOST:PORT or socks5://HOST:PORT."
    raise ProviderError(f"the environment's proxy {_host(proxy or '')} is unusable. {advice}", 400)


def _host(url: str) -> str:
    """The host and port, without the password that may stand before them."""
    return url.partition("://")[2].partition("?")[0].rpartition("@")[2].partition("/")[0]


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
