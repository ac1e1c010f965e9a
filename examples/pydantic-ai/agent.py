"""Pydantic AI, with each conversation stored as JSON after a run.

nanocore audit -- python agent.py {workspace} {session} {message}
"""

import asyncio
import os
import sys
from pathlib import Path

from pydantic_ai import Agent, ConversationTypeAdapter
from pydantic_ai.mcp import MCPToolset

os.environ["PYDANTIC_AI_NO_VERSION_CHECK"] = "1"  # It would ask its makers' server.


async def main(workspace, session, message):
    tools = MCPToolset(os.environ["NANOCORE_MCP_URL"])
    agent = Agent("openai:fake", instructions="Be helpful.", toolsets=[tools])
    file = Path(workspace, session.encode().hex() + ".json")
    stored = ConversationTypeAdapter.validate_json(file.read_bytes()) if file.exists() else None
    async with agent.run_stream(message, conversation=stored) as run:
        async for text in run.stream_text(delta=True):
            print(text, end="", flush=True)
    file.write_bytes(ConversationTypeAdapter.dump_json(run.result.conversation))


asyncio.run(main(*sys.argv[1:]))
