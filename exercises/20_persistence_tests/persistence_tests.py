"""Exercise 20: test persistence. README.md has the contract."""

import pytest

from nanocore import AgentLoop, AssistantMessage, ToolCall, UserMessage
from nanocore.workbook import lab
from nanocore.workbook.lab import Crash, Hold, Release, Reply, Scenario, ScriptedTool, Send


@pytest.fixture
def loop_class() -> type[AgentLoop]:
    """What your tests get under plain pytest. The check gives them other classes."""
    return AgentLoop


def test_the_question_survives_a_crash(loop_class: type[AgentLoop]) -> None:
    """Rule 1. Add tests of your own for the other rules."""
    raise NotImplementedError
