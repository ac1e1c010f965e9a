from itertools import takewhile

from nanocore import AgentHook, log


class RepeatGuard(AgentHook):
    """Keeps no counts. It lists the calls that it let through, and looks back along the list."""

    def __init__(self, limit):
        self.limit, self.allowed = limit, {}

    async def before_run(self, context):
        self.allowed[id(context)] = []

    async def refuse_tool_call(self, context, call):
        allowed = self.allowed[id(context)]
        same = [c for c in allowed if (c.name, c.arguments) == (call.name, call.arguments)]
        stored = {m.tool_call_id: m.content for m in context.messages if m.role == "tool"}
        results = [stored[c.id] for c in same if c.id in stored]
        unchanged = list(takewhile(lambda text: text == results[-1], reversed(results)))
        if len(unchanged) + len(same) - len(results) >= self.limit:
            log.log("repeat_guard.refused", tool=call.name)
            return f"No more {call.name}."
        allowed.append(call)
        return None

    async def on_finally(self, context):
        del self.allowed[id(context)]
