"""The OpenAI Agents SDK, with a SQLiteSession.

nanocore audit -- python agent.py {workspace} {session} {message}
"""

import asyncio
import os
import sys

from agents import Agent, Runner, SQLiteSession, set_tracing_disabled
from agents.mcp import MCPServerStreamableHttp
from openai.types.responses import ResponseTextDeltaEvent

set_tracing_disabled(True)  # It would upload each run.


async def main(workspace, session, message):
    async with MCPServerStreamableHttp({"url": os.environ["NANOCORE_MCP_URL"]}) as tools:
        agent = Agent(name="Assistant", instructions="Be helpful.", mcp_servers=[tools])
        memory = SQLiteSession(session, f"{workspace}/sessions.db")
        run = Runner.run_streamed(agent, message, session=memory)
        async for event in run.stream_events():
            if isinstance(getattr(event, "data", None), ResponseTextDeltaEvent):
                print(event.data.delta, end="", flush=True)


asyncio.run(main(*sys.argv[1:]))
