"""What a user sent is answered, stored or given back, and what they were shown is stored."""

import asyncio

import pytest

from nanocore.agent.hook import AgentHook
from nanocore.agent.in_flight import GIVEN_BACK
from nanocore.agent.loop import AgentLoop
from nanocore.agent.run import UNFINISHED
from nanocore.bus.events import InboundMessage
from nanocore.providers.fake import FakeProvider
from nanocore.session.checkpoint import INTERRUPTED_REPLY
from nanocore.settings import Settings
from nanocore.workbook import lab
from nanocore.workbook.lab import Crash, Do, Hold, Reply, Scenario, Send
from tests.agent.parts import Fixed, asks_for, stored

BOTH = ["One.", INTERRUPTED_REPLY, "Two.", INTERRUPTED_REPLY]
ENDINGS = pytest.mark.parametrize("ending", [Send("/stop"), Do(AgentLoop.close)])
CUT, REFUSED = Reply("One two", finish_reason="length"), Reply(error="no", status=400)


def run(*steps, model=lambda _: "Hi.", **options):
    return lab.run(Scenario(path="bus", model=model, steps=steps, **options))


@ENDINGS
def test_a_follow_up_is_stored_and_starts_nothing(ending):
    evidence = run(Hold("model:1"), Send("One."), Send("Two."), ending)
    assert (len(evidence.turns), stored(evidence)) == (1, BOTH)


def test_a_follow_up_stays_with_the_old_conversation():
    evidence = run(Hold("model:1"), Send("One."), Send("Two."), Send("/new"))
    [archive] = [path for path in evidence.disk.files if "archive" in path]
    assert [record["content"] for record in evidence.disk.records(archive)[1:]] == BOTH
    assert (len(evidence.turns), stored(evidence)) == (1, [])


@ENDINGS
def test_what_could_not_be_stored_yet_is_given_back(ending):
    [turn] = run(Hold("state:RESTORE"), Send("One."), Send("Two."), ending).turns
    assert turn.replies == [GIVEN_BACK + "One.", GIVEN_BACK + "Two."]


async def test_shutdown_gives_back_what_is_still_on_the_bus(tmp_path):
    agent = AgentLoop(FakeProvider([]), tmp_path)
    await agent.bus.publish_inbound(InboundMessage("web", "ada", "1", "One."))
    await agent.close()
    assert agent.bus.outbound.get_nowait().content == GIVEN_BACK + "One."


def test_a_question_survives_a_crash_during_its_summary():
    steps = [Send("Zero."), Hold("model:2"), Send("One."), Crash(), Send("/help")]
    assert stored(run(*steps, compact_after_tokens=1))[2:4] == BOTH[:2]


async def test_ctrl_c_during_a_summary_stores_the_question(tmp_path):
    def model(request):
        if len(provider.requests) == 2:
            asyncio.current_task().cancel()
        return Reply("Hi.", seconds=1e-9)

    provider = FakeProvider(model)
    agent = AgentLoop(provider, tmp_path, settings=Settings(compact_after_tokens=1))
    await agent.process_direct("Zero.")
    await asyncio.wait([asyncio.create_task(agent.process_direct("One."))])
    assert [m.content for m in agent.sessions.get_or_create("cli:direct").messages[2:]] == BOTH[:2]


@pytest.mark.parametrize("model", [[CUT, REFUSED], [Reply("One two", error="the line broke")]])
def test_text_that_was_shown_is_stored_when_the_rest_fails(model):
    evidence = run(Send("Count."), model=model, streaming=True)
    assert stored(evidence) == ["Count.", "One two" + UNFINISHED]
    assert evidence.turns[0].ctx.outbound.failed


def test_text_that_was_not_streamed_comes_with_the_error():
    [turn] = run(Send("Count."), model=[CUT, REFUSED]).turns
    assert turn.replies == ["One two\n\nThe model request failed: no"]


def test_text_that_was_shown_is_stored_after_a_stop():
    class Stalls(AgentHook):
        async def on_stream(self, context, delta):
            await asyncio.Event().wait()

    steps = [Send("Count."), Send("/stop")]
    scenario = Scenario(
        path="bus", streaming=True, model=[Reply(deltas=["One", " two"])], steps=steps
    )
    assert stored(lab.run(scenario, hooks=[Stalls()])) == ["Count.", "One" + UNFINISHED]


class SlowToCleanUp(Fixed):
    async def execute(self):
        try:
            await asyncio.Event().wait()
        finally:
            self.ended.set()
            await self.release.wait()


async def while_a_tool_cleans_up(folder, command):
    """An agent whose chat `a` has sent the command and then a message, and `b` has its answer."""
    tool = SlowToCleanUp("slow", held=True)
    provider = FakeProvider([asks_for("slow"), "For b.", "For a."])
    agent = AgentLoop(provider, folder, tools=[tool])
    serving = asyncio.create_task(agent.run())
    await agent.bus.publish_inbound(InboundMessage("web", "ada", "a", "Go."))
    await agent.bus.consume_outbound()  # The tool has started.
    for chat, text in ("a", command), ("a", "Again."), ("b", "Hello."):
        await agent.bus.publish_inbound(InboundMessage("web", "ada", chat, text))
    assert (await agent.bus.consume_outbound()).content == "For b."
    assert tool.ended.is_set()
    return agent, tool, serving


@pytest.mark.parametrize(("command", "answer"), [("/stop", "Stopped."), ("/new", "Started a new")])
def test_no_chat_waits_while_another_is_stopped(tmp_path, command, answer):
    async def story():
        agent, tool, _ = await while_a_tool_cleans_up(tmp_path, command)
        tool.release.set()
        return [(await agent.bus.consume_outbound()).content for _ in range(2)]

    first, second = lab.simulate(story())
    assert (first.startswith(answer), second) == (True, "For a.")


def test_a_clean_up_that_never_ends_is_cancelled_too(tmp_path):
    async def story():
        agent, _, _ = await while_a_tool_cleans_up(tmp_path, "/stop")
        return (await agent.bus.consume_outbound()).content, asyncio.get_running_loop().time()

    assert lab.simulate(story()) == ("Stopped.", 60)


def test_shutdown_gives_back_what_waited_for_a_stop(tmp_path):
    async def story():
        agent, _, serving = await while_a_tool_cleans_up(tmp_path, "/stop")
        serving.cancel()
        return [(await agent.bus.consume_outbound()).content for _ in range(2)]

    assert lab.simulate(story()) == ["Stopped.", GIVEN_BACK + "Again."]
