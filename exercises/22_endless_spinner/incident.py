"""Replays the incident on the real runtime. Run this file to see the evidence."""

import json
from collections.abc import Sequence
from itertools import count

from page import Page
from suspect import OfficeHub

from nanocore import AgentLoop, ToolCall
from nanocore.channels.channel import Channel
from nanocore.channels.hub import Hub
from nanocore.workbook import lab
from nanocore.workbook.lab import draw

# What happens while a tool runs, one turn after another.
THAT_DAY = ["short outage", "long outage", "new gateway"]


class Office:
    """A gateway and one page. After a run, `rows` has what the page read."""

    def __init__(self, hub_class: type[Hub], tool: str = "search") -> None:
        self.page = Page()
        self.rows: list[dict] = []
        self.returns: list[tuple[int, str]] = []  # Each `attached`, and the page's status after it.
        self._hub_class, self._tool, self._epochs = hub_class, tool, count(1)

    def run(self, day: Sequence[str]) -> lab.Evidence:
        point = f"tool:{self._tool}"
        away, back = lab.Do(lambda _: self.page.disconnect()), lab.Do(self._connect)
        troubles = {
            "short outage": [away, back, lab.Release(point)],
            "long outage": [away, lab.Release(point), back],
            "new gateway": [lab.Crash(), back],
        }
        steps = [back]
        for trouble in day:
            steps += [lab.Hold(point), lab.Do(self._ask), lab.Do(self._read)]
            steps += [*troubles[trouble], lab.Do(self._read)]
        tools = [lab.ScriptedTool(self._tool, "3 pages")]
        return lab.run(lab.Scenario(model=self._model, tools=tools, steps=steps), setup=self._start)

    def _model(self, request) -> lab.Reply:
        if request.messages[-1].role == "tool":
            return lab.Reply("Found it.")
        return lab.Reply(tool_calls=[ToolCall("c", self._tool, {})], reasoning="I should look.")

    async def _start(self, agent: AgentLoop) -> None:
        self._channel = Channel(agent, self._hub_class(new_id=lambda: f"e{next(self._epochs)}"))
        await self._channel.run()

    def _ask(self, agent: AgentLoop) -> None:
        frame = {"type": "message", "content": "Find the invoice."}
        self._channel.receive(self.page.client, json.dumps(frame))

    def _connect(self, agent: AgentLoop) -> None:
        self._note(agent, self.page.connect(self._channel.hub))
        self.returns.append((len(self.rows) - 1, self.page.status))

    def _read(self, agent: AgentLoop) -> None:
        self._note(agent, self.page.read())

    def _note(self, agent: AgentLoop, frames: list[dict]) -> None:
        busy = agent._session_locks[f"websocket:{self.page.chat}"].locked()
        self.rows += [{"frame": frame, "busy": busy} for frame in frames]


def frames_view(rows: list[dict]) -> draw.View:
    lines = []
    for index, row in enumerate(rows):
        rest = {name: value for name, value in row["frame"].items() if name != "chat"}
        head = [rest.pop(name, "") for name in ("epoch", "seq", "type")]
        lines.append([index, *head, json.dumps(rest) if rest else "", row["busy"]])
    return draw.table("What the page read", ["", "epoch", "seq", "type", "fields", "busy"], lines)


if __name__ == "__main__":
    office = Office(OfficeHub)
    print(draw.timeline(office.run(THAT_DAY), lanes=["messages", "tools", "events"]))
    print(frames_view(office.rows))
    print(f"The page is left with status {office.page.status!r} and tool {office.page.tool!r}.")
