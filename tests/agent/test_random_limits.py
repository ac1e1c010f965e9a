"""Rules 13 to 16 hold for any history and limit. NANOCORE_SCENARIOS says how many to try."""

import asyncio
import os
from itertools import cycle, pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from nanocore.agent.compaction import INSTRUCTION
from nanocore.agent.fitting import OMITTED
from nanocore.agent.loop import AgentLoop
from nanocore.bus.events import InboundMessage
from nanocore.messages import ToolCall
from nanocore.pairing import find_faults
from nanocore.providers.fake import FakeProvider
from nanocore.tools.schema import validate
from nanocore.workbook import lab
from nanocore.workbook.lab import Crash, Hold, Reply, Scenario, ScriptedTool, Send
from tests.agent.parts import Fixed, asks_for, logged, stored
from tests.agent.test_fitting import BAD_SUMMARIES, SHORTENED, TOO_LONG, size, with_metadata

examples = settings(max_examples=int(os.environ.get("NANOCORE_SCENARIOS", "25")))
RESULTS = {"small": "r" * 40, "page": "r" * 3_000, "huge": "r" * 40_000, "odd": "\ud83d" * 900}

lengths = st.sampled_from([1, 400, 3_000, 30_000])
# A round of calls, and the length of their arguments.
rounds = st.tuples(st.lists(st.sampled_from(list(RESULTS)), min_size=1, max_size=3), lengths)
# A message's length, the model's work on it, its answer's length, and what interrupts it.
turns = st.tuples(
    lengths,
    st.lists(rounds, max_size=8),
    lengths,
    st.sampled_from([None, None, Crash(), Send("/stop")]),
)


def make_model(plan, limit, summaries):
    work = {f"<{number}>": (iter(turn[1]), turn[2]) for number, turn in enumerate(plan)}

    def model(request):
        if size(request) > limit:
            return TOO_LONG
        if request.messages[0] == INSTRUCTION:
            return next(summaries)
        question = [message for message in request.messages if message.role == "user"][-1]
        left, answer = work.get(question.content[:3], ([], 1))
        for names, chars in left:
            return Reply(tool_calls=[ToolCall("c", name, {"text": "t" * chars}) for name in names])
        return "a" * answer

    return model


@examples
@given(
    st.lists(turns, min_size=1, max_size=4),
    st.sampled_from([3_000, 12_000]),
    st.lists(st.sampled_from(["S.", "s" * 1_900, *BAD_SUMMARIES.values()]), min_size=1, max_size=3),
    st.sampled_from([500, 64_000]),
    lengths,
    st.integers(1, 12),
)
def test_a_short_message_is_answered_and_what_is_left_out_is_said_and_kept(
    plan, limit, summaries, budget, old_summary, held
):
    steps, questions = [with_metadata(summary="s" * old_summary)], []
    for number, (chars, _, _, interruption) in enumerate(plan):
        questions.append(f"<{number}>" + "q" * chars)
        if interruption:
            steps += [Hold(f"model:{held}"), Send(questions[-1]), interruption, Crash()]
        else:
            steps.append(Send(questions[-1]))
    scenario = Scenario(
        path="bus",
        model=make_model(plan, limit, cycle(summaries)),
        tools=[ScriptedTool(name, result) for name, result in RESULTS.items()],
        compact_after_tokens=budget,
        steps=[*steps, Send("Last.")],
    )
    evidence = lab.run(scenario)
    kept = stored(evidence)

    assert evidence.turns[-1].replies == ["a"]
    assert [text for text in kept if text.startswith("<")] == questions
    assert not any(SHORTENED in text for text in kept)
    for turn in evidence.turns:
        assert [fault for r in turn.requests for fault in find_faults(r.messages)] == []
        if turn.outcome != "finished" or len(turn.ctx.msg.content) > 1_000:
            continue
        assert turn.ctx.stop_reason == "completed"
        system, *sent = turn.requests[-1].messages
        shown = {
            message.tool_call_id: message.content for message in sent if message.role == "tool"
        }
        for result in (message for message in turn.ctx.new_messages if message.role == "tool"):
            if (text := shown.get(result.tool_call_id)) != result.content:
                assert OMITTED in system.content or "tool-results/" in text
                assert logged(evidence, "nanocore.context.shortened")
        asked = [request for request in turn.requests if request.messages[0] != INSTRUCTION]
        for earlier, later in pairwise(asked):  # Only a refusal changes the start.
            start = later.messages[: len(earlier.messages)]
            assert size(earlier) > limit or start == earlier.messages


class Sluggish(Fixed):
    async def execute(self):
        try:
            await asyncio.sleep(1_000)
        finally:
            await asyncio.sleep(30)


@examples
@given(st.lists(st.sampled_from(["Work.", "/stop", "/new", "/status", "/model b"]), max_size=6))
def test_no_chat_waits_for_another(tmp_path_factory, texts):
    def model(request):
        return asks_for("slow") if request.messages[-1].content == "Work." else "Hi."

    async def story():
        folder = tmp_path_factory.mktemp("chats")
        agent = AgentLoop(FakeProvider(model), folder, tools=[Sluggish("slow")])
        serving, now = asyncio.create_task(agent.run()), asyncio.get_running_loop().time
        for text in ["Work.", *texts]:
            await asyncio.sleep(1)
            sent = now()
            await agent.bus.publish_inbound(InboundMessage("web", "ada", "a", text))
            await agent.bus.publish_inbound(InboundMessage("web", "bo", "b", "Hello."))
            while (await agent.bus.consume_outbound()).chat_id != "b":
                pass
            assert now() == sent
        serving.cancel()
        await asyncio.wait([serving])

    lab.simulate(story())


# Schemas, each with a value that it allows and that could be read as another type.
allowed = st.sampled_from(
    [
        ({"type": "string"}, "007"),
        ({"type": "integer"}, 1),
        ({"type": "boolean"}, True),
        ({"$ref": "#/$defs/text"}, "yes"),
        ({"const": "2.5"}, "2.5"),
        ({}, 2.5),
    ]
)


def combined(parts):
    schemas, values = map(list, zip(*parts, strict=True))
    return st.sampled_from(
        [
            ({"anyOf": schemas}, values[-1]),
            ({"type": "array", "items": {"anyOf": schemas}}, values),
            ({"prefixItems": schemas, "items": {"type": "number"}}, values),
            ({"properties": {"a": schemas[0]}}, {"a": values[0], "b": values[-1]}),
        ]
    )


@examples
@given(st.recursive(allowed, lambda s: st.lists(s, min_size=1, max_size=3).flatmap(combined)))
def test_valid_arguments_are_unchanged(case):
    schema = {"properties": {"x": case[0]}, "$defs": {"text": {"type": "string"}}}
    assert repr(validate({"x": case[1]}, schema)) == repr({"x": case[1]})
