"""`nanocore serve`: the fake over HTTP, for any SDK."""

from pathlib import Path
from typing import Annotated

import typer

from nanocore.errors import NanocoreError, require_extra

app = typer.Typer()

ScenarioArgument = Annotated[
    Path | None, typer.Argument(metavar="[SCENARIO]", help="Serve this scenario's `model`.")
]
PortOption = Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 picks a free one.")]
RecordOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Add each request and its answer to this.")
]
UpstreamOption = Annotated[
    str | None, typer.Option(metavar="URL", help="Pass requests on to this provider instead.")
]


@app.command()
def serve(
    scenario: ScenarioArgument = None,
    port: PortOption = 8766,
    record: RecordOption = None,
    upstream: UpstreamOption = None,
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
    from nanocore.record.file import record_to
    from nanocore.workbook.lab.scenario_file import find_scenario

    try:
        scenario = scenario and find_scenario(scenario)
    except NanocoreError as mistake:
        raise NanocoreError(f"{scenario}: {mistake}") from None
    recorder = record_to(record) if record else Recorder(time.perf_counter, sink=lambda _: None)
    model = fake_app(scenario, recorder) if upstream is None else UpstreamApp(upstream, recorder)

    async def run() -> None:
        async with listening(keeping_keys_secret(model), port) as url:
            typer.echo(f"Serving on {url}/v1 (Ctrl-C stops it). For the official SDKs, set:")
            typer.echo(f"  OPENAI_BASE_URL={url}/v1\n  ANTHROPIC_BASE_URL={url}")
            await asyncio.Future()

    until_stopped(run())
