"""nanocore's runtime, with its real HTTP client, in the shape that `--agent` takes.

nanocore audit --agent examples/nanocore_agent.py --explore 1000
"""

import httpx

from nanocore import AgentLoop, Tool
from nanocore.log import discard
from nanocore.providers.openai_compatible import OpenAICompatibleProvider


class TurnFailed(Exception):
    pass


class Offered(Tool):
    def __init__(self, tool):
        vars(self).update(tool.definition["function"])
        self.tool, self.concurrency_safe = tool, not self.name.startswith("pay")

    async def execute(self, **arguments):
        return await self.tool.run(arguments)


class Agent:
    def __init__(self, http, key, model, tools, workspace):
        self.http, self.key, self.model = http, key, model
        self.tools, self.workspace = tools, workspace

    async def reply(self, session, text):
        network = httpx.MockTransport(lambda request: self.http.send(request, stream=True))
        provider = OpenAICompatibleProvider(str(self.http.base_url), self.key, transport=network)
        tools = map(Offered, self.tools.values())
        agent = AgentLoop(provider, self.workspace, tools=tools, logger=discard)
        reply = await agent.process_direct(text, session, stream=True)
        if reply.failed:
            raise TurnFailed(reply.content)
        return reply.content
