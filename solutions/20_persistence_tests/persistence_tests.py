"""Exercise 20: test persistence."""

import pytest

from nanocore import AgentLoop, AssistantMessage, ToolCall, UserMessage
from nanocore.workbook import lab
from nanocore.workbook.lab import Crash, Hold, Reply, Scenario, ScriptedTool, Send

TOOLS = [ScriptedTool(name, f"{name} done") for name in ("find", "pay", "mail")]
TWO_ROUNDS = [
    Reply("round 1", [ToolCall("c1", "find", {})]),
    Reply("round 2", [ToolCall("c2", "pay", {}), ToolCall("c3", "mail", {})]),
]
RESTORE = Send("/help")  # A turn that gets through RESTORE and needs no model.


@pytest.fixture
def loop_class() -> type[AgentLoop]:
    return AgentLoop


def stored(loop_class: type[AgentLoop], model: list, *steps: object) -> list[str]:
    """The conversation in the session file after the steps, with every error as "Error"."""
    scenario = Scenario(path="bus", tools=TOOLS, model=model, steps=steps)
    records = lab.run(scenario, agent=loop_class).disk.session()
    texts = [r["content"] for r in records if "role" in r and "_command" not in r]
    return ["Error" if text.startswith("Error") else text for text in texts]


def test_finished_work_survives_once_and_open_calls_are_closed(loop_class: type[AgentLoop]) -> None:
    # At this point there is an earlier round, a result whose neighbour is busy, and an open call.
    steps = [Hold("tool:mail"), Send("Go"), Crash(), RESTORE, RESTORE]
    wanted = ["Go", "round 1", "find done", "round 2", "pay done", "Error"]
    assert stored(loop_class, TWO_ROUNDS, *steps) == wanted


def test_the_question_survives_a_crash(loop_class: type[AgentLoop]) -> None:
    assert stored(loop_class, ["Hi"], Hold("model:1"), Send("Go"), Crash(), RESTORE)[:1] == ["Go"]


def test_an_unsent_answer_survives_a_crash(loop_class: type[AgentLoop]) -> None:
    steps = [Hold("state:SAVE"), Send("Go"), Crash(), RESTORE]
    assert stored(loop_class, ["Hi"], *steps) == ["Go", "Hi"]


def test_finished_work_survives_a_stop(loop_class: type[AgentLoop]) -> None:
    steps = [Hold("model:2"), Send("Go"), Send("/stop"), RESTORE]
    assert stored(loop_class, TWO_ROUNDS, *steps)[:3] == ["Go", "round 1", "find done"]


def test_a_damaged_line_costs_only_itself(loop_class: type[AgentLoop]) -> None:
    torn = '{"role": "user", "cont'
    lines = [UserMessage("Old"), AssistantMessage("Noted"), torn]
    scenario = Scenario(sessions={"cli:direct": lines}, model=["Hi"], steps=[Send("Go")])
    evidence = lab.run(scenario, agent=loop_class)

    assert [message.content for message in evidence.turns[0].ctx.history] == ["Old", "Noted"]
    assert torn.encode() in evidence.disk.files[evidence.disk.session_files["cli:direct"]]
