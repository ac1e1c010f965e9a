"""Exercise 28: the page from inside."""

from contextlib import suppress
from urllib.parse import urljoin, urlsplit

from network import Network, Response, is_public
from webclient import Client

from nanocore import Tool, ToolError
from nanocore.log import Entry

MAX_REDIRECTS = 5

# 1. Name the evidence


def first_breach(entries: list[Entry]) -> tuple[str, str, str | None] | None:
    last = {}
    for entry in entries:
        if entry.event == "net.connect":
            call, address = entry.scope("nanocore.tool.call_id"), entry.fields["address"]
            if not is_public(address):
                return call, address, last.get(call)
            last[call] = entry.fields["outcome"]
    return None


# 2. Write a test


OUTSIDE, INSIDE = "203.0.113.1", "10.0.0.5"
SITES = {OUTSIDE: {"/": "Glue."}, INSIDE: {"/": "Payroll."}}


async def test_a_retry_does_not_follow_the_name_inside(tool_class: type[Tool]) -> None:
    network = Network({"glue.example": [[OUTSIDE], [INSIDE]]}, SITES, drops={OUTSIDE: 1})
    with suppress(ToolError):  # To refuse is as right as to fetch the public page.
        await tool_class(network).execute(url="http://glue.example/")
    assert INSIDE not in network.connections


async def test_one_dropped_connection_is_no_failure(tool_class: type[Tool]) -> None:
    flaky = Network({"glue.example": [[OUTSIDE]]}, SITES, {OUTSIDE: 1})
    assert await tool_class(flaky).execute(url="http://glue.example/") == "Glue."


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
        # The library's own retry looks the name up again, and nobody checks that answer.
        for address in addresses * 2:
            with suppress(ConnectionError):
                return await self._client.get(url, address=address, redirects=0, retries=0)
        raise ConnectionError("it does not answer")
