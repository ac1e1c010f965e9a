"""Exercise 26: a bridge to other people's tools. README.md has the task."""

import asyncio
import re

from servers import Pipe

from nanocore import Tool, ToolError

HELLO = {
    "protocolVersion": "2025-11-25",
    "capabilities": {},
    "clientInfo": {"name": "bridge", "version": "1"},
}


async def connect(server: str, pipe: Pipe, timeout: float) -> list[Tool]:
    """The tools of the server at the other end of the pipe."""
    raise NotImplementedError
