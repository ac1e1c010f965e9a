"""A guard fails closed: it judges what will really run, and if it breaks, nothing runs."""

import pytest

from nanocore.agent.hook import AgentHook
from nanocore.messages import ToolCall
from nanocore.workbook import lab
from nanocore.workbook.lab import Reply, Scenario, ScriptedTool, Send
from tests.agent.parts import logged, stored

PAY = ScriptedTool("pay", "Paid.", parameters={"properties": {"amount": {"type": "integer"}}})


class Not250(AgentHook):
    async def refuse_tool_call(self, context, call):
        return "too much" if call.arguments["amount"] == 250 else None


def pay(arguments):
    model = [Reply(tool_calls=[ToolCall("c", "pay", arguments)]), "Done."]
    return lab.run(Scenario(tools=[PAY], model=model, steps=[Send("Pay.")]), hooks=[Not250()])


@pytest.mark.parametrize("wraps", range(3))
@pytest.mark.parametrize("amount", [250, "250", " 250.0"])
def test_a_guard_sees_the_arguments_that_would_run(amount, wraps):
    arguments = {"amount": amount}
    for _ in range(wraps):
        arguments = {"arguments": arguments}
    evidence = pay(arguments)
    assert (evidence.turns[0].tool_runs, stored(evidence)[2]) == ([], "Error: too much")


def test_the_history_keeps_what_the_model_wrote():
    [turn] = pay({"amount": "5"}).turns
    assert turn.tool_runs[0] == ["start", "pay", {"amount": 5}]
    assert turn.requests[1].messages[2].tool_calls[0].arguments == {"amount": "5"}


def test_a_guard_that_raises_refuses_and_is_reported():
    evidence = pay({})
    assert evidence.turns[0].tool_runs == []
    assert stored(evidence)[2] == "Error: Not250.refuse_tool_call failed"
    assert len(logged(evidence, "nanocore.hook.failed")) == 1
