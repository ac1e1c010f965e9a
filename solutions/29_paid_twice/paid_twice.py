"""Exercise 29: from a record to a test. README.md has the task."""

from collections.abc import Callable

from nanocore import Reply, ToolCall
from nanocore.record import Record, ToolEnd, ToolStart
from nanocore.workbook.lab import Evidence, Scenario, ScriptedTool, Send, ToolRun

Run = Callable[[Scenario], Evidence]

REFUND = ScriptedTool("refund", "Refunded.")


def second_refund(record: Record) -> int | None:
    """The place, from 1, of the first moment that starts to refund an order a second time."""
    orders, refunded = {}, set()
    for place, moment in enumerate(record.moments, start=1):
        if isinstance(moment, ToolStart) and moment.name == "refund":
            orders[moment.number] = moment.arguments["order"]
            if orders[moment.number] in refunded:
                return place
        elif isinstance(moment, ToolEnd) and moment.name == "refund":
            refunded |= {orders[moment.number]} if moment.outcome == "finished" else set()
    return None


def refund(call_id: str, order: str) -> Reply:
    return Reply(tool_calls=[ToolCall(call_id, "refund", {"order": order})])


def outcomes(run: Run, script: list, tool: ScriptedTool = REFUND) -> list[str]:
    """Two turns, and how each refund that ran in them ended."""
    evidence = run(Scenario(tools=[tool], model=script, steps=[Send("Refund."), Send("Again.")]))
    return [end.outcome for end in evidence.record.of(ToolEnd)]


def test_an_order_is_refunded_once(run: Run) -> None:
    """Rule 1. The money has gone, though the turn that sent it failed afterwards."""
    failure = Reply(error="Refused.", status=400)
    assert outcomes(run, [refund("c1", "A"), failure, refund("c2", "A"), "Done."]) == ["finished"]


def test_a_refund_that_the_bank_refused_may_be_tried_again(run: Run) -> None:
    refusal = ToolRun({"order": "A"}, error="The bank refused it. Nothing was paid.")
    tool = ScriptedTool("refund", "Refunded.", runs=[refusal])
    script = [refund("c1", "A"), "Sorry.", refund("c2", "A"), "Done."]
    assert outcomes(run, script, tool) == ["raised", "finished"]


def test_other_orders_are_not_affected(run: Run) -> None:
    for ending in ("Done.", Reply(error="Refused.", status=400)):
        script = [refund("c1", "A"), ending, refund("c2", "B"), "Done."]
        assert outcomes(run, script) == ["finished", "finished"]
