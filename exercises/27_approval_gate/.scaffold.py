"""Exercise 27: ask first. README.md has the task."""

import asyncio
import json
from pathlib import Path

from nanocore import AgentHook, HookContext, ToolCall


class Approvals(AgentHook):
    """Holds each call to a guarded tool until a person has decided on it."""

    def __init__(self, folder: Path, guarded: set[str], patience: float | None = None) -> None:
        self.folder, self.guarded, self.patience = folder, guarded, patience

    def pending(self) -> list[dict]:
        """The undecided requests, oldest first: `id`, `session`, `tool` and `arguments`."""
        raise NotImplementedError

    def decide(self, id: str, allow: bool) -> None:
        """Take a person's answer to one request."""
        raise NotImplementedError

    async def refuse_tool_call(self, context: HookContext, call: ToolCall) -> str | None:
        """A reason to keep this call from running, or None to let it through."""
        raise NotImplementedError
