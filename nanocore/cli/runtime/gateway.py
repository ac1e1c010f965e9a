"""`nanocore gateway`: the bus path behind a WebSocket, with a chat page."""

import os
import secrets
from pathlib import Path
from typing import Annotated

import typer

from nanocore.cli.runtime import options

app = typer.Typer()

PortOption = Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 picks a free one.")]
TokenOption = Annotated[
    str | None, typer.Option(metavar="TEXT", help="For clients. By default one is made and kept.")
]


@app.command()
def gateway(
    workspace: options.Workspace = options.DEFAULT_WORKSPACE,
    config: options.Config = None,
    logs: options.Logs = True,
    port: PortOption = 8765,
    token: TokenOption = None,
    record: options.Record = None,
) -> None:
    """Serve the agent on loopback, to a chat page and to WebSocket clients."""
    import asyncio
    import signal
    from contextlib import suppress

    from nanocore.channels.access import check_token
    from nanocore.channels.channel import Channel
    from nanocore.channels.websocket import HOST, WebSocketGateway
    from nanocore.cli.runtime.setup import open_agent

    # Not in the workspace: the model reads and writes there, and people share that folder.
    token_file = Path(typer.get_app_dir("nanocore")) / "gateway-token"
    secret = stored_token(token_file) if token is None else check_token(token, "--token")

    def announce(port: int) -> None:
        shown = secret if token is None else "YOUR_TOKEN"
        typer.echo(f"Open http://{HOST}:{port}/#token={shown} (Ctrl-C stops the gateway)")

    async def serve(channel: Channel) -> None:
        serving = asyncio.create_task(WebSocketGateway(channel, secret).run(port, announce))
        with suppress(NotImplementedError):  # On Windows there is only asyncio's own Ctrl-C.
            for stop in (signal.SIGINT, signal.SIGTERM):
                asyncio.get_running_loop().add_signal_handler(stop, serving.cancel)
        with suppress(asyncio.CancelledError):
            await serving

    with open_agent(workspace, config, logs, record) as (agent, event_loop):
        event_loop.run(serve(Channel(agent)))


def stored_token(path: Path) -> str:
    """The token in this file, made on first use. An open page needs the same after a restart."""
    from nanocore.channels.access import check_token

    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        private = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
        with os.fdopen(private, "w", encoding="utf-8") as file:
            file.write(secrets.token_urlsafe(24))
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    return check_token(text.strip(), f"the token in {path} (delete the file for a new one)")
