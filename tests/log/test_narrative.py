import asyncio
import io

import pytest
from loguru import logger

from nanocore import log
from nanocore.agent.loop import AgentLoop
from nanocore.agent.turn import TurnProbe
from nanocore.config import load_config
from nanocore.log.narrative import narrate_to
from nanocore.providers.fake import FakeProvider, Reply


@pytest.fixture
def story():
    stream = io.StringIO()
    yield narrate_to(stream, "{level} {message}"), lambda: stream.getvalue().splitlines()
    logger.remove()


def test_only_sentences_are_told_and_their_text_stays_text(story):
    narrator, told = story
    with log.with_logger(narrator):
        log.log("app.counted", message="no level")
        log.warn("app.said", "<red>{braces}</red> \x1b[2J")
    assert told() == ["WARNING <red>{braces}</red> \\x1b[2J"]


async def test_starting_a_turn_and_stopping_are_told_in_nanobots_phrases(story, tmp_path):
    narrator, told = story
    agent = AgentLoop.from_config(load_config(None), tmp_path, logger=narrator)
    await agent.process_direct("Hello")
    await agent.close()
    assert told()[0].startswith(f"INFO Registered {len(agent.tools.names)} tools")
    assert told()[1] == "INFO Processing message from cli:user: Hello"
    assert told()[-1] == "INFO Shutdown: flushed 1 session(s)"


async def test_a_retry_is_told(story, tmp_path):
    narrator, told = story
    provider = FakeProvider([Reply(error="busy", status=429, retry_after=1e-6), "Hi"])
    await AgentLoop(provider, tmp_path, logger=narrator).process_direct("Hello")
    assert told()[1].startswith("WARNING LLM transient error")


@pytest.mark.parametrize(
    ("failure", "line"),
    [
        (asyncio.CancelledError, "INFO Task cancelled for session cli:direct"),
        (KeyError, "ERROR Error processing message for session cli:direct: KeyError()"),
    ],
)
async def test_a_turn_that_is_cut_short_is_told(story, tmp_path, failure, line):
    class Trip(TurnProbe):
        async def before_state(self, ctx):
            raise failure

    narrator, told = story
    agent = AgentLoop(FakeProvider([]), tmp_path, probes=[Trip()], logger=narrator)
    with pytest.raises(failure):
        await agent.process_direct("Hello")
    assert told()[1] == line
