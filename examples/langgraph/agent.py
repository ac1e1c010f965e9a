"""LangGraph, by way of LangChain's create_agent, with a SQLite checkpointer.

nanocore audit -- python agent.py {workspace} {session} {message}
"""

import asyncio
import os
import sys

from langchain.agents import create_agent
from langchain_mcp_adapters.client import MultiServerMCPClient
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langsmith import configure

configure(enabled=False)  # With LANGSMITH_TRACING set, it would upload each run.


async def main(workspace, session, message):
    server = {"transport": "streamable_http", "url": os.environ["NANOCORE_MCP_URL"]}
    tools = await MultiServerMCPClient({"audit": server}).get_tools()
    async with AsyncSqliteSaver.from_conn_string(f"{workspace}/checkpoints.db") as saver:
        agent = create_agent("openai:fake", tools, system_prompt="Be helpful.", checkpointer=saver)
        question = {"messages": [{"role": "user", "content": message}]}
        config = {"configurable": {"thread_id": session}}
        async for piece, about in agent.astream(question, config, stream_mode="messages"):
            if about["langgraph_node"] == "model":
                print(piece.text, end="", flush=True)


asyncio.run(main(*sys.argv[1:]))
