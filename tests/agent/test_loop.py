"""A turn through the states, by both ways in."""

import pytest

from nanocore import log
from nanocore.agent.hook import AgentHook
from nanocore.agent.loop import AgentLoop
from nanocore.agent.turn import TurnState
from nanocore.providers.base import Usage
from nanocore.providers.fake import FakeProvider
from nanocore.workbook import lab
from nanocore.workbook.lab import Do, Fail, Hold, Release, Reply, Scenario, ScriptedTool, Send
from tests.agent.parts import asks_for, call, events, logged, stored, texts

STATES = ["RESTORE", "COMPACT", "COMMAND", "BUILD", "RUN", "SAVE", "RESPOND"]
STARTED, RUNNING = "SessionTurnStarted", "TurnRunStatusChanged running"
IDLE = "TurnRunStatusChanged idle"
TOOLS = [ScriptedTool("a", "done")]


def test_a_turn_passes_seven_states_and_ends_in_done():
    [turn] = lab.run(Scenario(model=[Reply("Hi.", seconds=2)], steps=[Send("Hello.")])).turns
    assert turn.states == STATES
    assert [entry.duration_ms for entry in turn.trace] == [0, 0, 0, 0, 2000, 0, 0]
    assert turn.ctx.state is TurnState.DONE


def test_only_the_bus_path_publishes_turn_completed():
    steps = [Send("One."), Send("Two.", path="bus")]
    direct, bus = lab.run(Scenario(model=["1", "2"], steps=steps)).turns
    assert events(direct) == [STARTED, RUNNING, IDLE]
    assert events(bus) == [STARTED, RUNNING, "TurnCompleted", IDLE]


def test_latency_is_on_the_final_record_and_on_turn_completed():
    model = [asks_for("a"), Reply("Hi.", seconds=1.5)]
    evidence = lab.run(Scenario(path="bus", tools=TOOLS, model=model, steps=[Send("Go.")]))
    assert [r.get("latency_ms") for r in evidence.disk.session()] == [None] * 4 + [1500]
    assert evidence.turns[0].events[2].latency_ms == 1500


async def test_a_new_process_replays_the_history_from_the_file(tmp_path):
    await AgentLoop(FakeProvider(["Hello, Ada."]), tmp_path).process_direct("I am Ada.")
    await AgentLoop(provider := FakeProvider(["Ada."]), tmp_path).process_direct("Who am I?")
    assert texts(provider.requests[0]) == ["I am Ada.", "Hello, Ada.", "Who am I?"]


@pytest.mark.parametrize("path", ["direct", "bus"])
@pytest.mark.parametrize("state", STATES)
def test_a_failed_state_is_named_and_the_session_goes_on(state, path):
    steps = [Fail(f"state:{state}"), Send("One."), Send("Two.")]
    failed, later = lab.run(Scenario(path=path, model=lambda _: "Hi.", steps=steps)).turns
    assert (failed.trace[-1].state.name, failed.trace[-1].error) == (state, "RuntimeError")
    assert failed.replies == ["Sorry, that failed: RuntimeError"] * (path == "bus")
    assert isinstance(failed.raised, RuntimeError) == (path == "direct")
    assert events(failed)[-1] == IDLE
    assert later.replies == ["Hi."]


def test_messages_sent_during_a_turn_join_it_three_at_a_time():
    steps = [Hold("tool:a"), *map(Send, "QABCD"), Release("tool:a")]
    model = [asks_for("a"), "First.", "Second."]
    evidence = lab.run(Scenario(path="bus", tools=TOOLS, model=model, steps=steps))
    assert stored(evidence) == ["Q", "", "done", "A\n\nB\n\nC", "First.", "D", "Second."]
    assert [turn.replies for turn in evidence.turns] == [["First.", "Second."]]


def test_a_message_that_comes_too_late_starts_the_next_turn():
    steps = [Hold("state:SAVE"), Send("One."), Send("Two."), Release("state:SAVE")]
    evidence = lab.run(Scenario(path="bus", model=["1", "2"], steps=steps))
    assert [turn.replies for turn in evidence.turns] == [["1"], ["2"]]


def test_a_user_who_keeps_typing_cannot_keep_one_turn_open():
    sends = [Send(str(number)) for number in range(17)]
    steps = [Hold("model:1"), *sends, Release("model:1")]
    evidence = lab.run(Scenario(path="bus", model=lambda _: "Yes.", steps=steps))
    assert [turn.ctx.msg.content for turn in evidence.turns] == ["0", "16"]


def test_shutdown_stops_running_turns_and_flushes():
    steps = [Send("One.", "a:1"), Hold("tool:a"), Send("Two.", "a:2"), Do(AgentLoop.close)]
    evidence = lab.run(Scenario(path="bus", tools=TOOLS, model=["1", asks_for("a")], steps=steps))
    assert [turn.outcome for turn in evidence.turns] == ["finished", "cancelled"]
    [stopped] = logged(evidence, "nanocore.runtime.stopped")
    assert stopped.fields["message"] == "Shutdown: flushed 2 session(s)"


def test_a_total_says_how_much_was_reported_and_how_much_estimated():
    model = [Reply(tool_calls=[call("a")], usage=Usage(100, 10, 40)), "Hi."]
    usage = lab.run(Scenario(tools=TOOLS, model=model, steps=[Send("Go.")])).turns[0].ctx.usage
    assert (usage.provider_tokens, usage.cached_tokens) == (110, 40)
    assert usage.estimated_tokens == usage.total_tokens - 110 > 0


def test_a_hook_can_refuse_a_tool_call():
    class Refuses(AgentHook):
        async def refuse_tool_call(self, context, call):
            return "not today"

    scenario = Scenario(tools=TOOLS, model=[asks_for("a"), "Oh."], steps=[Send("Go.")])
    evidence = lab.run(scenario, hooks=[Refuses()])
    assert stored(evidence) == ["Go.", "", "Error: not today", "Oh."]
    assert evidence.turns[0].tool_runs == []


def test_a_failing_hook_subscriber_or_destination_is_reported_and_the_turn_goes_on(capsys):
    class Broken(AgentHook):
        async def before_run(self, context):
            raise ValueError("hook")

        def log_entry(self, entry):
            raise ValueError("destination")

    evidence = lab.run(
        Scenario(model=["Hi."], steps=[Send("Hello.")]),
        hooks=[Broken()],
        logger=Broken(),
        setup=lambda agent: agent.runtime_events.subscribe(lambda event: 1 / 0),
    )
    assert evidence.turns[0].replies == ["Hi."]
    assert len(logged(evidence, "nanocore.hook.failed")) == 1
    assert len(logged(evidence, "nanocore.subscriber.failed")) == 3
    assert capsys.readouterr().err.count("the log destination Broken failed") == 1


def test_the_log_alone_holds_the_transcript():
    evidence = lab.run(Scenario(tools=TOOLS, model=[asks_for("a"), "Hi."], steps=[Send("Go.")]))
    entries = logged(evidence, "nanocore.message.stored")
    assert [entry.fields for entry in entries] == evidence.disk.session()[1:]


def test_a_tool_logs_under_its_session_turn_and_call():
    class Talks(AgentHook):
        async def on_tool_start(self, context, call):
            log.log("mine")

    scenario = Scenario(tools=TOOLS, model=[asks_for("a"), "Hi."], steps=[Send("Go.")])
    [entry] = logged(lab.run(scenario, hooks=[Talks()]), "mine")
    assert [scope.partition("=")[2] for scope in entry.context] == ["cli:direct", "00000001", "a"]
