"""Exercise 09: stop repeated calls."""

import json
from dataclasses import dataclass, field

from nanocore import AgentHook, HookContext, ToolCall, log
from nanocore.tools.base import ToolResult


@dataclass
class Tally:
    """What one run has seen of one call."""

    count: int = 0
    last_result: str | None = None
    refused_ids: set[str] = field(default_factory=set)


class RepeatGuard(AgentHook):
    def __init__(self, limit: int) -> None:
        self.limit = limit
        # By session key, which tells runs apart: a session has only one at a time.
        self._runs: dict[str, dict[str, Tally]] = {}

    async def refuse_tool_call(self, context: HookContext, call: ToolCall) -> str | None:
        tally = self._tally(context, call)
        if tally.count < self.limit:
            tally.count += 1  # Now, as the rest of a batch is asked about before this call ends.
            return None
        tally.refused_ids.add(call.id)
        log.warn("repeat_guard.refused", f"Refused a repeat of {call.name}", tool=call.name)
        return f"{call.name} keeps giving the same result for these arguments. Try something else."

    async def on_tool_end(self, context: HookContext, result: ToolResult) -> None:
        tally = self._tally(context, result.call)
        if result.call.id in tally.refused_ids:
            return
        if tally.last_result not in (None, result.content):
            tally.count = 1
        tally.last_result = result.content

    async def on_finally(self, context: HookContext) -> None:
        self._runs.pop(context.session_key, None)

    def _tally(self, context: HookContext, call: ToolCall) -> Tally:
        identity = json.dumps([call.name, call.arguments], sort_keys=True)
        return self._runs.setdefault(context.session_key, {}).setdefault(identity, Tally())
