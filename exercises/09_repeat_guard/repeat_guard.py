"""Exercise 09: stop repeated calls. README.md has the task."""

import json

from nanocore import AgentHook, HookContext, ToolCall, log
from nanocore.tools.base import ToolResult


class RepeatGuard(AgentHook):
    """Refuses a call that a run keeps making to no effect. Override more callbacks as you need."""

    def __init__(self, limit: int) -> None:
        self.limit = limit

    async def refuse_tool_call(self, context: HookContext, call: ToolCall) -> str | None:
        """A reason to keep this call from running, or None to let it through."""
        raise NotImplementedError
