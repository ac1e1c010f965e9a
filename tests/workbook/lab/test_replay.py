"""From a record to a scenario that plays it again."""

import json
from dataclasses import replace

import httpx
import pytest

from nanocore import AssistantMessage, LLMResponse, ToolCall, ToolMessage, UserMessage
from nanocore import record as kinds
from nanocore.audit.staging.scenario_file import parse_scenario
from nanocore.log import discard
from nanocore.providers.openai_compatible import OpenAICompatibleProvider
from nanocore.record.file import load
from nanocore.settings import Settings
from nanocore.workbook import lab
from nanocore.workbook.lab import nanobot
from nanocore.workbook.lab.inside.real import RecordedLoop
from nanocore.workbook.lab.replay import first_difference
from nanocore.workbook.lab.replay.to_scenario import to_scenario
from tests.providers.wire_server import BASE, KEY, chunk, events, stream

ON_THE_WIRE = (kinds.Request, kinds.Response, kinds.Failure)


def replay(record):
    return lab.run(parse_scenario(json.loads(json.dumps(to_scenario(record)))), strict=True).record


def untimed(record):
    return [
        replace(m, seconds=0, **{"duration_ms": 0} if isinstance(m, kinds.StateEnd) else {})
        for m in record.moments
        if not isinstance(m, kinds.Files)
    ]


def call(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    calls = [{"index": 0, "id": name, "function": function}]
    return stream(events(chunk("tool_calls", tool_calls=calls)))


def test_a_real_run_with_a_failed_tool_a_retry_and_a_400_replays_to_the_same_evidence(tmp_path):
    responses = [
        call("read_file", path="missing.txt"),
        httpx.Response(503, json={"error": {"message": "busy"}}),
        call("write_file", path="made.txt", content="once"),
        stream(events(chunk("stop", content="Written."))),
        httpx.Response(400, json={"error": {"message": f"{KEY} may not", "code": "refused"}}),
    ]
    transport = httpx.MockTransport(lambda _: responses.pop(0))
    provider, path = OpenAICompatibleProvider(BASE, KEY, transport=transport), tmp_path / "r.jsonl"
    agent = RecordedLoop(provider, tmp_path, record=path, logger=discard, settings=Settings())
    for text in ("Read it, or else write it.", "And now?"):
        lab.simulate(agent.process_direct(text, stream=True))
    recorded = load(path)
    assert [m.status for m in recorded.of(kinds.Failure)] == [503, 400]
    assert [m.outcome for m in recorded.of(kinds.ToolEnd)] == ["raised", "finished"]
    assert KEY not in path.read_text(encoding="utf-8")
    replayed = replay(recorded)
    assert untimed(replayed) == untimed(recorded)
    assert "made.txt" not in replayed.disk.files


# Its goal tools have names of their own, and a record does not say what a tool does.
@pytest.mark.parametrize("name", sorted({*nanobot.names()} - {"goal_state"}))
def test_crashes_stops_and_overlaps_replay_with_the_same_requests(name):
    record = lab.run(nanobot.load(name).scenario).record
    assert first_difference(record, replay(record)) is None


def test_the_models_side_alone_is_enough_to_replay_chats_and_tools():
    looks = [lab.Reply(tool_calls=[ToolCall(f"c{n}", "look", {"at": n})]) for n in (1, 2)]
    runs = [lab.ToolRun({"at": 2}, "two"), lab.ToolRun({"at": 1}, error="blind", raises="Dark")]
    scenario = lab.Scenario(
        tools=[lab.ScriptedTool("look", runs=runs)],
        model=[looks[0], lab.Reply(error="busy", status=503), "A.", "B.", looks[1], "C."],
        steps=[lab.Send("a?", "lab:a"), lab.Send("b?", "lab:b"), lab.Send("c?", "lab:a")],
    )
    whole = lab.run(scenario, strict=True).record
    assert whole.of(kinds.Request)[1].messages[-1].content == "Error: Dark: blind"
    seen = (replace(m, session="", turn=0) for m in whole.moments if isinstance(m, ON_THE_WIRE))
    assert first_difference(whole, replay(kinds.Record(tuple(seen)))) is None


def test_a_tool_that_timed_out_gives_what_the_model_was_told():
    scenario = lab.Scenario(
        tools=[lab.ScriptedTool("slow", seconds=9)],
        model=[lab.Reply(tool_calls=[ToolCall("c1", "slow", {})]), "Too slow."],
        steps=[lab.Send("Go.")],
        tool_timeout_s=2,
    )
    record = lab.run(scenario).record
    assert first_difference(record, replay(record)) is None


def test_a_replay_that_differs_says_where():
    def asking(*texts):
        return lab.run(lab.Scenario(model=lambda _: "Ok.", steps=[*map(lab.Send, texts)])).record

    said = first_difference(asking("a", "b"), asking("a", "c"))
    assert said == "request 2 has the user message 'c', not the user message 'b'"
    assert "makes 1 requests" in first_difference(asking("a", "b"), asking("a"))


def test_a_turn_that_is_tried_again_from_its_start_is_one_message():
    look, asked = ToolCall("c", "look", {"input": "up"}), (UserMessage("a?"),)
    answered = (*asked, AssistantMessage("", (look,)), ToolMessage("Sky.", "c", ""))
    tools = ({"type": "custom", "custom": {"name": "look"}},)  # As an older release recorded it.
    calls = LLMResponse("", (look,), finish_reason="tool_calls")
    moments = [kinds.Request(1, "", ()), kinds.Failure(1, "No JSON.", 400)]
    moments += [kinds.Request(2, "m", asked, tools), kinds.Response(2, calls)]
    moments += [kinds.Request(3, "m", answered, tools), kinds.Failure(3, "Oops.", 500)]
    moments += [kinds.Request(4, "m", asked, tools), kinds.Response(4, calls)]
    moments += [kinds.Request(5, "m", answered, tools), kinds.Response(5, LLMResponse("Blue."))]
    again = replay(kinds.Record(tuple(moments)))
    assert [m.text for m in (*again.of(kinds.Received), *again.of(kinds.Sent))] == ["a?", "Blue."]
    assert [end.result for end in again.of(kinds.ToolEnd)] == ["Sky."] * 2
