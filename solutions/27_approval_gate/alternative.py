"""A journal that is only appended to. The state is whatever reading it gives."""

import asyncio
import json

from nanocore import AgentHook


class Approvals(AgentHook):
    def __init__(self, folder, guarded, patience=None):
        self.journal, self.guarded, self.patience = folder / "journal", guarded, patience
        self.journal.touch()
        self.futures = {}

    def lines(self):
        return [json.loads(line) for line in self.journal.read_bytes().splitlines()]

    def write(self, *line):
        with self.journal.open("a", encoding="utf-8") as file:
            print(json.dumps(line), file=file)

    def noted(self, kind):
        return {id: value for what, id, value in self.lines() if what == kind}

    def pending(self):
        over = self.noted("decided") | self.noted("closed")
        return [dict(call, id=id) for id, call in self.noted("asked").items() if id not in over]

    def decide(self, id, allow):
        {request["id"]: request for request in self.pending()}[id]
        self.write("decided", id, allow)
        if id in self.futures:
            self.futures[id].set_result(None)

    async def refuse_tool_call(self, context, call):
        if call.name not in self.guarded:
            return None
        mine = {"tool": call.name, "arguments": call.arguments, "session": context.session_key}
        for id, asked in self.noted("asked").items():
            if asked == mine and id not in self.noted("closed") | self.futures:
                break
        else:
            self.write("asked", id := str(len(self.lines())), mine)
        try:
            if id not in self.noted("decided"):
                self.futures[id] = asyncio.Future()
                await asyncio.wait([self.futures[id]], timeout=self.patience)
        finally:
            self.write("closed", id, None)
        return None if self.noted("decided").get(id) else f"{call.name} was not approved"
