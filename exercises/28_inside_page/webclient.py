"""A general-purpose HTTP library. It is not the firm's, so leave it as it is."""

from contextlib import suppress
from urllib.parse import urljoin, urlsplit

from network import Network, Response


class Client:
    def __init__(self, network: Network) -> None:
        self._network = network

    async def get(
        self, url: str, *, address: str | None = None, redirects: int = 10, retries: int = 1
    ) -> Response:
        """Fetch a URL, or raise OSError. If you know the host's `address`, that saves a lookup."""
        response = await self._send(url, [address] if address else [], retries)
        if response.location and redirects:
            target = urljoin(url, response.location)
            return await self.get(target, redirects=redirects - 1, retries=retries)
        return response

    async def _send(self, url: str, known: list[str], retries: int) -> Response:
        for _ in range(1 + retries):
            for address in known or await self._network.resolve(urlsplit(url).hostname or ""):
                with suppress(ConnectionError):
                    return await self._network.request(address, url)
            known = []  # The site may have moved.
        raise ConnectionError(f"{url} does not answer")
