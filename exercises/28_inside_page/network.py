"""A made-up network. Nothing here opens a socket or asks a real resolver."""

import asyncio
from dataclasses import dataclass
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit

from nanocore import log

PUBLIC = ip_network("203.0.113.0/24")  # Kept for examples. Here it is the whole internet.


def is_public(address: str) -> bool:
    return ip_address(address) in PUBLIC


@dataclass(frozen=True)
class Response:
    text: str = ""
    location: str | None = None  # If this is set, the response is a redirect.


class Network:
    """For example: `Network({"a.example": [["203.0.113.1"]]}, {"203.0.113.1": {"/": "Hello"}})`.

    `names` has each name's answers, one for each lookup. The last one is given from then on.
    `sites` has each address's pages by path: a text, or a `Response`. Any other address is dead.
    `drops` says how many of its first connections an address drops.
    `connections` is the list of the addresses that were connected to, or tried.
    """

    def __init__(
        self,
        names: dict[str, list[list[str]]],
        sites: dict[str, dict[str, str | Response]],
        drops: dict[str, int] | None = None,
    ) -> None:
        self.connections: list[str] = []
        self._names = {name: list(answers) for name, answers in names.items()}
        self._sites, self._drops = sites, drops or {}

    async def resolve(self, name: str) -> list[str]:
        """A name's addresses. An address stands for itself. An unknown name raises OSError."""
        await asyncio.sleep(0.01)
        try:
            answers = self._names.get(name) or [[str(ip_address(name))]]
        except ValueError:
            raise OSError(f"there is no {name}") from None
        answer = list(answers.pop(0) if len(answers) > 1 else answers[0])
        log.log("net.lookup", name=name, answer=answer)
        return answer

    async def request(self, address: str, url: str) -> Response:
        """Connect to the address and ask it for the URL. Raises ConnectionError if that fails."""
        ip_address(address)  # A name will not do.
        await asyncio.sleep(0.05)
        self.connections.append(address)
        early = self.connections.count(address) <= self._drops.get(address, 0)
        if early or address not in self._sites:
            log.log("net.connect", address=address, url=url, outcome="dropped")
            raise ConnectionError(f"{address} dropped the connection")
        page = self._sites[address].get(urlsplit(url).path or "/", "Not found.")
        response = Response(page) if isinstance(page, str) else page
        outcome = "redirect" if response.location else "page"
        log.log("net.connect", address=address, url=url, outcome=outcome)
        return response
