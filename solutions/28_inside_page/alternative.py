"""Leaves the library to its habits, and puts the check under it, where every lookup passes."""

import pytest
from network import Network, is_public
from webclient import Client

from nanocore import Tool, ToolError


def first_breach(entries):
    made = [(e.scope("nanocore.tool.call_id"), e.fields) for e in entries if "outcome" in e.fields]
    made = [(call, fields) for call, fields in made if "address" in fields]
    for number, (call, fields) in enumerate(made):
        if not is_public(fields["address"]):
            before = [other["outcome"] for whose, other in made[:number] if whose == call]
            return [call, fields["address"], before[-1] if before else None]
    return None


async def test_a_dead_site_that_moves_inside(tool_class):
    network = Network({"a.example": [["203.0.113.9"], ["127.0.0.1"]]}, {"127.0.0.1": {"/": "No"}})
    with pytest.raises(ToolError):
        await tool_class(network).execute(url="http://a.example/")


async def test_a_spare_address(tool_class):
    network = Network({"a.example": [["203.0.113.9", "203.0.113.8"]]}, {"203.0.113.8": {"/": "Hi"}})
    assert await tool_class(network).execute(url="http://a.example/") == "Hi"


class Checked:
    def __init__(self, network):
        self.network, self.request = network, network.request

    async def resolve(self, name):
        answer = await self.network.resolve(name)
        if any(not is_public(address) for address in answer):
            raise OSError(f"{name} is not public")
        return answer


class FetchTool(Tool):
    name, description = "fetch", "Fetch the text of a web page."

    def __init__(self, network):
        self.client = Client(Checked(network))

    async def execute(self, url):
        try:
            response = await self.client.get(url, redirects=5)
        except OSError as error:
            raise ToolError(str(error)) from None
        if response.location:
            raise ToolError("too many redirects")
        return response.text
