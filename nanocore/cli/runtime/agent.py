"""`nanocore agent`: one turn, or a chat, by the direct way in."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from nanocore.cli.console import tell
from nanocore.cli.runtime import options
from nanocore.errors import NanocoreError

if TYPE_CHECKING:
    from nanocore.agent.loop import AgentLoop

app = typer.Typer()

MessageOption = Annotated[
    str | None, typer.Option("--message", "-m", metavar="TEXT", help="Send this, and exit.")
]
SessionOption = Annotated[str, typer.Option(metavar="KEY", help="The conversation to go on with.")]
RealOption = Annotated[bool, typer.Option("--real", help="Fail rather than let the fake answer.")]


@app.command("agent")
def agent_command(
    message: MessageOption = None,
    session: SessionOption = "cli:direct",
    workspace: options.Workspace = options.DEFAULT_WORKSPACE,
    config: options.Config = None,
    logs: options.Logs = False,
    real: RealOption = False,
    record: options.Record = None,
) -> None:
    """Send the agent one message, or chat with it."""
    from nanocore.cli.runtime.setup import open_agent

    with open_agent(workspace, config, logs, record, real=real) as (agent, event_loop):
        try:
            if message is None:
                chat(lambda line: event_loop.run(take_turn(agent, line, session)))
            else:
                event_loop.run(take_turn(agent, message, session))
        finally:
            event_loop.run(agent.close())


async def take_turn(agent: "AgentLoop", message: str, session: str) -> None:
    """Run one turn, and show the reply as it is written. A failed turn raises NanocoreError."""
    from nanocore.cli.runtime.screen import Screen

    if not message.strip() or not session.strip():
        raise NanocoreError("--message and --session cannot be blank")
    screen = Screen()
    try:
        reply = await agent.process_direct(
            message, session, stream=True, on_progress=screen.on_progress
        )
        if reply.failed:
            raise NanocoreError(reply.content)
        if not reply.streamed:
            screen.write(reply.content, sys.stdout)
    finally:
        screen.end_line()


def chat(send: Callable[[str], None]) -> None:
    """Send each line that is typed. Ctrl-C stops a running turn, and at the prompt it leaves."""
    if sys.stdin.isatty():
        tell("/help lists the commands. Ctrl-C stops a turn; exit leaves.")
    while (line := _read_line()) not in (None, "exit", "quit"):
        try:
            if line:
                send(line)
        except KeyboardInterrupt:  # asyncio has cancelled the turn and waited for it to end.
            tell("Stopped.")
        except NanocoreError as error:
            tell(f"nanocore: {error}")


def _read_line() -> str | None:
    """The next line, or None after Ctrl-C or the end of the input."""
    at_terminal = sys.stdin.isatty()
    try:
        print("You: " if at_terminal else "", end="", file=sys.stderr, flush=True)
        return input().strip()
    except (EOFError, KeyboardInterrupt):
        print("\n" if at_terminal else "", end="", file=sys.stderr)
        return None
    except UnicodeDecodeError:
        raise NanocoreError(f"the input is not {sys.stdin.encoding} text") from None
