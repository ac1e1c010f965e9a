"""Logs for tests: small ones written here, and a real one from the runtime."""

from contextlib import closing

from nanocore.agent.loop import AgentLoop
from nanocore.jsonl import dump_line
from nanocore.log import Entry, JsonlLogger
from nanocore.providers.fake import FakeProvider
from nanocore.providers.rules import answer_by_rules


def entry(event, *context, **fields):
    return Entry(86400.5, event, fields, context)


def line(event, *context, **fields):
    return dump_line(entry(event, *context, **fields).to_dict())


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


async def chat(workspace, *turns):
    """Run each (session key, message), and return the log that they are added to."""
    with closing(JsonlLogger(workspace / "logs" / "run.jsonl")) as logger:
        agent = AgentLoop(FakeProvider(answer_by_rules), workspace, logger=logger)
        for key, text in turns:
            await agent.process_direct(text, key)
    return logger.path
