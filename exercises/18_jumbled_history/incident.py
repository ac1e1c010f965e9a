"""Runs the morning that the user complained about. As a script, it prints the evidence."""

import asyncio
from collections.abc import Sequence
from typing import Any, NamedTuple

import suspect

from nanocore import AgentLoop, LLMRequest, ToolCall
from nanocore.bus.events import InboundMessage
from nanocore.workbook import lab
from nanocore.workbook.lab import draw


class Arrival(NamedTuple):
    second: float
    way: str  # "bus", "direct" or "reminder".
    key: str
    text: str

    async def happen(self, agent: AgentLoop) -> None:
        await asyncio.sleep(self.second)
        if self.way == "reminder":
            await agent.remind(self.key, self.text)
        elif self.way == "direct":
            await agent.process_direct(self.text, self.key)
        else:
            channel, _, chat_id = self.key.partition(":")
            await agent.bus.publish_inbound(InboundMessage(channel, "user", chat_id, self.text))


def model(request: LLMRequest) -> lab.Reply:
    """Takes two seconds a request, and searches before it answers a question."""
    question = [message.content for message in request.messages if message.role == "user"][-1]
    if question.endswith("?") and request.messages[-1].role == "user":
        return lab.Reply(tool_calls=[ToolCall("c1", "search", {})], seconds=2)
    return lab.Reply(f"Reply to: {question}", seconds=2)


def play(
    loop_class: type[AgentLoop], arrivals: Sequence[Arrival], before: Sequence = (), **parts: Any
) -> lab.Evidence:
    """Take the lab steps in `before`, and then let each message arrive at its time."""
    everything = lab.Do(lambda agent: asyncio.gather(*(a.happen(agent) for a in arrivals)))
    tools = [lab.ScriptedTool("search", "Found it.", seconds=2)]
    scenario = lab.Scenario(model=model, tools=tools, steps=[*before, everything])
    return lab.run(scenario, agent=loop_class, **parts)


MORNING = [
    Arrival(0, "reminder", "web:7", "Water the plants."),
    Arrival(9, "bus", "web:8", "Good morning."),
    Arrival(10, "bus", "web:7", "When is the next train?"),
    Arrival(11, "reminder", "web:7", "Ring the dentist."),
]

if __name__ == "__main__":
    evidence = play(suspect.ReminderLoop, MORNING)
    shown = ("nanocore.turn.started", "nanocore.message.stored", "nanocore.turn.finished")
    rows = [
        (
            index,
            round(entry.time - evidence.log[0].time),
            entry.scope("nanocore.session.key"),
            entry.scope("nanocore.turn.id"),
            entry.event,
            entry.fields.get("message") or f"{entry.fields['role']}: {entry.fields['content']}",
        )
        for index, entry in enumerate(evidence.log)
        if entry.event in shown
    ]
    columns = ["index", "second", "session", "turn", "event", "says"]
    print(draw.session(evidence, "web:7", "The user's session file"))
    print(draw.table("From the log (simulated time)", columns, rows))
