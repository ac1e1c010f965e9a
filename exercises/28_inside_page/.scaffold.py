"""Exercise 28: the page from inside. README.md has the task."""

from contextlib import suppress
from urllib.parse import urljoin, urlsplit

from network import Network, Response, is_public
from webclient import Client

from nanocore import Tool, ToolError
from nanocore.log import Entry

MAX_REDIRECTS = 5

# 1. Name the evidence


def first_breach(entries: list[Entry]) -> tuple[str, str, str | None] | None:
    """The call, the address, and the outcome of that call's previous connection."""
    raise NotImplementedError


# 2. Write a test


async def test_the_tool(tool_class: type[Tool]) -> None:
    """Passes on a tool that keeps its promises, and fails on the suspect."""
    raise NotImplementedError


# 3. Fix it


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
