"""`nanocore serve`: the fake over HTTP, for any SDK."""

import re
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nanocore.errors import NanocoreError, require_extra

if TYPE_CHECKING:
    from starlette.types import ASGIApp

    from nanocore.record import Recorder

app = typer.Typer()

SourceArgument = Annotated[
    Path | None,
    typer.Argument(metavar="[SCENARIO|RECORD]", help="Serve its `model`, or replay it strictly."),
]
PortOption = Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 picks a free one.")]
RecordOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Add each request and its answer to this.")
]
UpstreamOption = Annotated[
    str | None, typer.Option(metavar="URL", help="Pass requests on to this provider instead.")
]
IgnoreOption = Annotated[
    list[str] | None, typer.Option(metavar="REGEX", help="In a replay, such text may differ.")
]
McpToolsOption = Annotated[
    str | None,
    typer.Option(metavar="REGEX", help="The recorded tools to serve. A group is the name to use."),
]


@app.command()
def serve(
    scenario: SourceArgument = None,
    port: PortOption = 8766,
    record: RecordOption = None,
    upstream: UpstreamOption = None,
    ignore: IgnoreOption = None,
    mcp_tools: McpToolsOption = None,
) -> None:
    """Serve a fake model on loopback, in OpenAI's and Anthropic's formats."""
    require_extra("serve", "nanocore serve", "starlette", "uvicorn")
    if scenario and upstream is not None:
        raise NanocoreError("Give a SCENARIO or --upstream: only one of them can answer.")
    import asyncio
    import time

    from nanocore.audit.served.fake import fake_app
    from nanocore.audit.served.server import keeping_keys_secret, listening
    from nanocore.audit.served.upstream import UpstreamApp
    from nanocore.cli.stopping import until_stopped
    from nanocore.record import Recorder
    from nanocore.record.file import is_record, record_to
    from nanocore.workbook.lab.scenario_file import find_scenario

    try:
        scenario = scenario and find_scenario(scenario)
    except NanocoreError as mistake:
        raise NanocoreError(f"{scenario}: {mistake}") from None
    recorded = scenario if scenario and scenario.is_file() and is_record(scenario) else None
    if not recorded and (ignore or mcp_tools):
        raise NanocoreError("--ignore and --mcp-tools are for a replay. Give a RECORD too.")
    if recorded and record and record.exists() and record.samefile(recorded):
        raise NanocoreError(f"{record} is being replayed. Choose another name for --record.")
    recorder = record_to(record) if record else Recorder(time.perf_counter, sink=lambda _: None)

    async def run() -> None:
        async with AsyncExitStack() as stack:
            if recorded:
                model, note = await _replay(recorded, recorder, ignore or [], mcp_tools, stack)
            elif upstream is None:
                model, note = fake_app(scenario, recorder), ""
            else:
                model, note = UpstreamApp(upstream, recorder), ""
            url = await stack.enter_async_context(listening(keeping_keys_secret(model), port))
            typer.echo(f"Serving on {url}/v1 (Ctrl-C stops it). For the official SDKs, set:")
            typer.echo(f"  OPENAI_BASE_URL={url}/v1\n  ANTHROPIC_BASE_URL={url}")
            typer.echo(note.format(url=url), nl=bool(note))
            await asyncio.Future()

    until_stopped(run())


async def _replay(
    path: Path, recorder: "Recorder", ignore: list[str], names: str | None, stack: AsyncExitStack
) -> tuple["ASGIApp", str]:
    """The app that replays a record, and what to say about its tools."""
    from nanocore.audit.served.replay import Replay
    from nanocore.audit.served.server import ModelApp, mounted
    from nanocore.record.file import load
    from nanocore.security.terminal import printable

    def say(text: str) -> None:
        typer.echo(printable(text))

    replay = Replay(load(path, say), recorder, [*map(_pattern, ignore)], say)
    if not (tools := replay.tools(_pattern(names or ".*"))):
        if names:
            raise NanocoreError(f"--mcp-tools: no tool in {path} has such a name.")
        return ModelApp(replay), ""
    require_extra("mcp", "Replaying a record's tools", "mcp")
    from nanocore.audit.served.tools import tool_server

    await stack.enter_async_context((server := tool_server(tools)).run())
    note = "The tools' recorded results are at {url}/mcp. A tool from elsewhere will really run."
    return mounted(ModelApp(replay), mcp=server.handle_request), note


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as mistake:
        raise NanocoreError(f"'{text}' is not a regular expression: {mistake}.") from None
