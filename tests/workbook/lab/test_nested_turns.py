"""A turn that is started inside another turn."""

import asyncio

import pytest

from nanocore import Tool, ToolCall
from nanocore.record import Request, Sent, ToolEnd
from nanocore.workbook import lab


class Delegate(Tool):
    name, description = "delegate", "Ask a helper."

    def __init__(self, in_a_task):
        self.in_a_task = in_a_task

    async def execute(self):
        asking = self.agent.process_direct("Inner?", "lab:inner")
        return (await (asyncio.create_task(asking) if self.in_a_task else asking)).content


@pytest.mark.parametrize("path", ["direct", "bus"])
@pytest.mark.parametrize("in_a_task", [False, True])
def test_each_moment_stays_with_its_own_turn(path, in_a_task):
    tool, call = Delegate(in_a_task), lab.Reply(tool_calls=[ToolCall("c1", "delegate", {})])
    steps = [lab.Send("Outer?", "lab:outer")]
    scenario = lab.Scenario(path=path, model=[call, "Inner.", "Outer."], steps=steps)
    evidence = lab.run(
        scenario, strict=True, tools=[tool], setup=lambda agent: setattr(tool, "agent", agent)
    )
    outer, inner = evidence.turns
    assert (outer.outcome, outer.parent, outer.replies) == ("finished", 0, ["Outer."])
    assert (inner.outcome, inner.parent, inner.replies) == ("finished", 1, ["Inner."])
    record = evidence.record
    assert [(m.turn, m.parent) for m in record.of(Request)] == [(1, 0), (2, 1), (1, 0)]
    assert [(m.turn, m.session) for m in record.of(Sent)] == [(2, "lab:inner"), (1, "lab:outer")]
    assert [(m.turn, m.result) for m in record.of(ToolEnd)] == [(1, "Inner.")]
    for turn in (outer, inner):
        assert {event.session_key for event in turn.events} == {turn.ctx.session_key}
        assert list(turn.snapshots) == turn.states
        assert [call.name for call in turn.calls].count("AgentLoop._state_save") == 1
    assert "2 in 1" in str(lab.draw.timeline(evidence))
