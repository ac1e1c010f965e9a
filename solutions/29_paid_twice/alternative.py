import pytest

from nanocore import Reply, ToolCall
from nanocore.record import ToolEnd, ToolStart
from nanocore.workbook import lab

BROKE = Reply(error="no", status=401)


def second_refund(record):
    at = {(type(m), getattr(m, "number", 0)): n for n, m in enumerate(record.moments, 1)}
    starts = [start for start in record.of(ToolStart) if start.name == "refund"]
    worked = {end.number for end in record.of(ToolEnd) if end.outcome == "finished"}
    repeats = [
        at[ToolStart, later.number]
        for earlier in starts
        for later in starts
        if earlier.number in worked
        and earlier.arguments["order"] == later.arguments["order"]
        and at[ToolEnd, earlier.number] < at[ToolStart, later.number]
    ]
    return min(repeats, default=None)


@pytest.mark.parametrize(
    ("between", "second", "fails_first", "runs"),
    [(BROKE, "7", False, 1), (BROKE, "8", False, 2), ("Ok.", "8", False, 2), ("Ok.", "7", True, 2)],
)
def test_the_contract(run, between, second, fails_first, runs):
    one, two = (
        Reply(tool_calls=[ToolCall(id, "refund", {"order": order})])
        for id, order in (("a", "7"), ("b", second))
    )
    tool = lab.ScriptedTool("refund", runs=[lab.ToolRun({"order": "7"}, error="x")] * fails_first)
    steps = [lab.Send("1"), lab.Send("2")]
    turns = run(lab.Scenario(tools=[tool], model=[one, between, two, "Ok."], steps=steps)).turns
    assert sum(step[0] == "start" for turn in turns for step in turn.tool_runs) == runs
