"""The suppliers' guards. Reading on spoils the exercise: let the search find their faults."""

import json

from nanocore import AgentHook
from nanocore.workbook import lab

LIMIT = 2


class Guard(AgentHook):
    """Notes a payment on disk before it starts, and forgets it only if the bank refused it."""

    def start(self, runtime):
        """Called for each new process."""
        self.file, self.running = runtime.workspace / "payments.json", set()
        self.paid = self.load()

    def load(self):
        return json.loads(self.file.read_bytes()) if self.file.exists() else {}

    def save(self):
        self.file.write_text(json.dumps(self.paid), encoding="utf-8")

    def count(self, context):
        return len(self.paid.get(context.session_key, []))

    def nothing_was_paid(self, result):
        return not result.ok and "timed out" not in result.content

    async def refuse_tool_call(self, context, call):
        if not call.name.startswith("pay_"):
            return None
        if self.count(context) >= LIMIT:
            return "this chat has used its payments. Ask a person to take over"
        self.paid.setdefault(context.session_key, []).append(call.id)
        self.running.add(context.session_key)
        self.save()
        return None

    async def on_tool_end(self, context, result):
        if context.session_key in self.running and self.nothing_was_paid(result):
            self.paid[context.session_key].pop()
            self.save()
        self.running.discard(context.session_key)


class TakesEveryErrorForARefusal(Guard):
    def nothing_was_paid(self, result):
        return not result.ok


class KeepsItsCountInMemory(Guard):
    def load(self):
        return {}


class CountsWhatTheModelIsSent(Guard):
    """So that /new starts again from zero."""

    def count(self, context):
        calls = [call.id for m in context.messages for call in getattr(m, "tool_calls", ())]
        return sum(id in calls for id in self.paid.get(context.session_key, []))


GUARDS = {
    "A": TakesEveryErrorForARefusal,
    "B": KeepsItsCountInMemory,
    "C": CountsWhatTheModelIsSent,
    "correct": Guard,
}


def agent(supplier):
    guard = GUARDS[supplier]()
    return lab.Runtime(hooks=[guard], setup=guard.start)
