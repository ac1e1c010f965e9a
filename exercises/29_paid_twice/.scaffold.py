"""Exercise 29: from a record to a test. README.md has the task."""

from collections.abc import Callable

from nanocore import Reply, ToolCall
from nanocore.record import Record, ToolEnd, ToolStart
from nanocore.workbook.lab import Evidence, Scenario, ScriptedTool, Send, ToolRun

Run = Callable[[Scenario], Evidence]


def second_refund(record: Record) -> int | None:
    """The place, from 1, of the first moment that starts to refund an order a second time."""
    raise NotImplementedError


def test_an_order_is_refunded_once(run: Run) -> None:
    """Rule 1. Then add tests of your own for the other rules."""
    raise NotImplementedError
