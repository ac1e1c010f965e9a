"""Running, pausing and crashing a scenario."""

import asyncio
import gc
import re
import subprocess
import sys
from pathlib import Path

import pytest

from nanocore.agent.runner import AgentRunner
from nanocore.log import ViewLogger
from nanocore.workbook import lab
from nanocore.workbook.lab import Crash, Fail, Hold, Release, Reply, Scenario, ScriptedTool, Send
from tests.agent.parts import asks_for, stored

WEATHER = Scenario(
    tools=[ScriptedTool("weather", "12 degrees", seconds=600)],
    model=[asks_for("weather"), Reply("Mild.", seconds=1)],
    steps=[Send("Weather?")],
)


def facts(evidence):
    return evidence.timeline, evidence.log, evidence.disk, [turn.calls for turn in evidence.turns]


def test_a_scenario_gives_the_same_evidence_every_time():
    assert facts(lab.run(WEATHER)) == facts(lab.run(WEATHER))


async def test_it_runs_the_same_inside_a_running_event_loop():
    inside = lab.start(WEATHER, until="tool:weather").finish()
    assert facts(inside) == facts(await asyncio.to_thread(lab.run, WEATHER))


def test_a_pause_shows_the_turn_so_far_and_changes_nothing():
    paused = lab.start(WEATHER, until="state:BUILD")
    assert stored(paused.evidence) == []
    assert paused.resume(until="model:2").evidence.disk.checkpoint()[-1]["content"] == "12 degrees"
    assert paused.resume(until="state:SAVE").ctx.final_content == "Mild."
    assert facts(paused.finish()) == facts(lab.run(WEATHER))
    assert not paused.workspace.exists()


def test_snapshots_keep_ctx_as_it_was_after_each_state():
    snapshots = lab.run(WEATHER).turns[0].snapshots.values()
    assert [len(ctx["session"].messages) for ctx in snapshots] == [0, 0, 0, 1, 1, 4, 4]
    assert [ctx["latency_ms"] for ctx in snapshots] == [None] * 5 + [601_000] * 2


def test_a_call_is_listed_once_however_often_it_is_resumed():
    names = [call.name for call in lab.run(WEATHER).turns[0].calls]
    assert names[:2] == ["AgentLoop.process_direct", "AgentLoop._process_message"]
    assert (names.count("AgentRunner.run"), names.count("FakeProvider.chat")) == (1, 2)


def test_what_never_came_into_play_is_reported():
    steps = [Fail("state:SAVE"), Hold("model:1"), Send("Hi.")]
    assert lab.run(Scenario(model=["1", "2"], steps=steps)).loose_ends == [
        "the failure at state:SAVE was never reached",
        "turn 1 is still waiting",
        "model: the script has 2 replies for 1 requests",
    ]


@pytest.mark.parametrize("step", [Hold("tool:none"), Hold("model:0"), Release("model:1"), "Hi."])
def test_a_mistake_names_its_step(step):
    with pytest.raises(lab.ScenarioError, match=r"^steps\[1\]: "):
        lab.run(Scenario(steps=[Crash(), step]))


@pytest.mark.parametrize("path", ["direct", "bus"])
def test_the_labs_tidying_up_is_not_in_the_evidence(path):
    logger, steps = ViewLogger(), [Hold("model:1"), Send("Hi.")]
    paused = lab.start(Scenario(path=path, steps=steps), until="state:BUILD", logger=logger)
    [turn] = paused.evidence.turns
    evidence = paused.finish()
    assert evidence.turns[0] is turn
    assert (turn.outcome, turn.states[-1]) == ("running", "BUILD")
    assert (turn.events[-1].status, turn.hooks[-1]) == ("running", "before_iteration 0")
    assert logger.entries == evidence.log


def test_a_pause_that_is_never_reached_is_an_error():
    with pytest.raises(lab.ScenarioError, match="without reaching model:3"):
        lab.start(WEATHER, until="model:3")


def test_a_deadlock_is_an_error_and_not_a_hang():
    with pytest.raises(lab.ScenarioError, match="Everything is waiting"):
        lab.simulate(asyncio.Event().wait())


def test_a_crashed_turn_never_announces_idle():
    evidence = lab.run(Scenario(model=["1"], steps=[Hold("model:1"), Send("Hi."), Crash()]))
    gc.collect()
    [turn] = evidence.turns
    assert (turn.outcome, turn.events[-1].status) == ("crashed", "running")
    assert turn.hooks == ["before_run", "before_iteration 0"]


def test_a_crash_runs_no_finally_even_when_python_exits():
    program = """
import asyncio, gc
from nanocore.workbook import lab

async def work(name):
    try:
        await asyncio.Event().wait()
    finally:
        print(name, "cleaned up")

steps = [lab.Do(lambda _: work("crashed")), lab.Crash(), lab.Do(lambda _: work("ended"))]
lab.run(lab.Scenario(steps=steps))
gc.collect()
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, encoding="utf-8")
    assert (done.stdout, done.stderr) == ("ended cleaned up\n", "")


def test_the_example_in_the_manual_runs(capsys):
    manual = (Path(__file__).parents[3] / "docs/lab.md").read_text(encoding="utf-8")
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], {})
    assert "weather starts" in capsys.readouterr().out


def test_a_run_leaves_the_runtime_s_functions_as_they_were():
    before = dict(vars(AgentRunner))
    lab.start(WEATHER, "model:1").finish()
    assert vars(AgentRunner) == before


def test_a_turn_s_requests_come_from_its_record_unless_they_are_given():
    turn = lab.run(WEATHER).turns[0]
    made = lab.Turn(number=1, ctx=turn.ctx, calls=[], moments=turn.moments, tool_runs=[])
    assert (len(made.requests), made.outcome, made.tool_runs) == (2, "finished", [])
