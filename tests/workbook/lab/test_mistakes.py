"""What the lab says when the mistake is its user's."""

import asyncio
import builtins
import linecache
import signal

import pytest

from nanocore import AgentHook, FakeProvider, Tool, ToolCall, ToolError, TurnProbe
from nanocore.errors import NanocoreError
from nanocore.providers.openai_compatible import OpenAICompatibleProvider
from nanocore.workbook import lab

CALL = lab.Reply(tool_calls=[ToolCall("c1", "look", {})])
TURN = lab.Scenario(model=[CALL, "Done."], steps=[lab.Send("Look.")])


class Hook(AgentHook):
    async def before_iteration(self, context):
        print(context.itteration)


class Probe(TurnProbe):
    async def before_state(self, ctx):
        print(ctx.itteration)


class Look(Tool):
    name, description = "look", ""

    async def execute(self):
        return self.itteration


def subscribe(agent):
    agent.runtime_events.subscribe(lambda event: event.itteration)


TYPOS = [{"hooks": [Hook()]}, {"probes": [Probe()]}, {"tools": [Look()]}, {"setup": subscribe}]


@pytest.mark.parametrize("part", TYPOS)
def test_strict_raises_what_the_runtime_got_over(part):
    assert lab.run(TURN, **part).errors
    with pytest.raises(lab.ScenarioError, match=r"AttributeError.*itteration") as raised:
        lab.run(TURN, strict=True, **part)
    assert isinstance(raised.value.__cause__, AttributeError)


@pytest.mark.parametrize("part", TYPOS)
def test_a_notebook_shows_a_typo(part, monkeypatch, capsys):
    monkeypatch.setattr(builtins, "get_ipython", object, raising=False)
    lab.run(TURN, **part)
    assert "raised AttributeError" in capsys.readouterr().err


def test_strict_accepts_the_failures_that_were_asked_for():
    class Refusing(Look):
        name = "refuse"

        async def execute(self):
            raise ToolError("not today")

    calls = lab.Reply(tool_calls=[*CALL.tool_calls, ToolCall("c2", "refuse", {})])
    scenario = lab.Scenario(
        tools=[lab.ScriptedTool("look", error="no")],
        model=[calls, lab.Reply(error="bad", status=400)],
        steps=[lab.Send("Look."), lab.Fail("state:RUN"), lab.Send("Again.")],
    )
    evidence = lab.run(scenario, strict=True, tools=[Refusing()])
    assert [turn.outcome for turn in evidence.turns] == ["finished", "raised"]


def test_a_missing_reply_is_named_by_its_request_and_is_a_loose_end():
    scenario = lab.Scenario(model=["One."], steps=[lab.Send("1?"), lab.Send("2?")])
    assert "no reply to request 2" in lab.run(scenario).turns[1].replies[0]
    with pytest.raises(lab.ScenarioError, match="1 replies for 2 requests"):
        lab.run(scenario, strict=True)


def test_a_list_of_one_needs_no_brackets():
    scenario = lab.Scenario(model="Hello", tools="read_file", steps=lab.Send("Hi"))
    assert lab.run(scenario, strict=True).turns[0].replies == ["Hello"]


def test_a_provider_given_as_the_model_is_named():
    with pytest.raises(lab.ScenarioError, match="provider="):
        lab.Scenario(model=FakeProvider(["Hi."]), steps=[])


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_a_real_provider_is_told_that_the_lab_has_no_network(host):
    with pytest.raises(lab.ScenarioError, match="the lab has none"):
        lab.run(TURN, provider=OpenAICompatibleProvider(f"http://{host}:1/v1", "sk-0123456789"))


async def test_an_interrupt_stops_the_run_and_leaves_the_callers_loop_as_it_was():
    asked, task = [], asyncio.current_task()

    def model(request):
        asked.append(request)
        signal.default_int_handler(signal.SIGINT, None)

    with pytest.raises(KeyboardInterrupt):
        lab.run(lab.Scenario(model=model, steps=[lab.Send("1?"), lab.Send("2?")]))
    await asyncio.sleep(0)
    assert (len(asked), asyncio.current_task()) == (1, task)


def test_the_source_of_a_class_is_found_in_its_cell(monkeypatch):
    cell = "x = 1\nclass Mine:\n    def go(self):\n        return 2\nclass Bare: ...\n"
    monkeypatch.setitem(linecache.cache, "cell", (0, None, cell.splitlines(True), "cell"))
    exec(compile(cell, "cell", "exec"), names := {"__name__": "a_notebook"})
    [view] = lab.draw.source(names["Mine"]).views
    assert view.code == "class Mine:\n    def go(self):\n        return 2\n"
    with pytest.raises(NanocoreError, match="no source for Bare"):
        lab.draw.source(names["Bare"])
