import pytest

from nanocore import ToolCall, UserMessage
from nanocore.workbook import lab

TOOLS = [lab.ScriptedTool(name, name.upper(), concurrency_safe=True) for name in "abc"]
SCRIPT = [
    lab.Reply(tool_calls=[ToolCall("1", "a", {})]),
    lab.Reply(tool_calls=[ToolCall("2", "b", {}), ToolCall("3", "c", {})]),
    "ANSWER",
]
TWICE = [lab.Crash(), lab.Hold("state:RUN"), lab.Send("Again"), lab.Crash()]


@pytest.mark.parametrize(
    ("point", "ending", "survivors"),
    [
        ("tool:b", TWICE, "QUESTION A C"),
        ("model:1", [lab.Crash()], "QUESTION"),
        ("state:SAVE", [lab.Crash()], "QUESTION A B C ANSWER"),
        ("tool:c", [lab.Send("/stop")], "QUESTION A B"),
    ],
)
def test_survivors(loop_class, point, ending, survivors):
    steps = [lab.Hold(point), lab.Send("QUESTION"), *ending, lab.Send("/help")]
    scenario = lab.Scenario(path="bus", tools=TOOLS, model=SCRIPT, steps=steps)
    records = lab.run(scenario, agent=loop_class).disk.session()
    assert [r["content"] for r in records if r.get("content", "").isupper()] == survivors.split()
    calls = [call["id"] for record in records for call in record.get("tool_calls", ())]
    assert [record["tool_call_id"] for record in records if "tool_call_id" in record] == calls


async def test_damage(loop_class):
    sessions = {"cli:direct": [UserMessage("Before"), "not JSON\n"]}
    scenario = lab.Scenario(sessions=sessions, model=["Fine"], steps=[lab.Send("After")])
    request = lab.run(scenario, agent=loop_class).turns[0].requests[0]
    assert any("Before" in message.content for message in request.messages)
