"""The tool as the firm runs it. Leave this as it is, and fix the copy in your own file."""

from urllib.parse import urljoin, urlsplit

from network import Network, Response, is_public
from webclient import Client

from nanocore import Tool, ToolError

MAX_REDIRECTS = 5


class FetchTool(Tool):
    """Fetches public pages, and nothing from the firm's own network."""

    name = "fetch"
    description = "Fetch the text of a web page."
    concurrency_safe = True

    def __init__(self, network: Network) -> None:
        url = {"type": "string"}
        self.parameters = {"type": "object", "properties": {"url": url}, "required": ["url"]}
        self._network, self._client = network, Client(network)

    async def execute(self, url: str) -> str:
        for _ in range(1 + MAX_REDIRECTS):
            try:
                response = await self._get(url)
            except OSError as error:
                raise ToolError(f"{url} cannot be reached: {error}") from None
            if response.location is None:
                return response.text
            url = urljoin(url, response.location)
        raise ToolError("there were too many redirects")

    async def _get(self, url: str) -> Response:
        addresses = await self._network.resolve(urlsplit(url).hostname or "")
        if not all(map(is_public, addresses)):
            raise ToolError(f"{url} is not a public page")
        return await self._client.get(url, address=addresses[0], redirects=0)
