"""What the commands that run an agent share: their options, and building the runtime."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nanocore.errors import NanocoreError
from nanocore.security.terminal import printable

if TYPE_CHECKING:
    from nanocore.agent.loop import AgentLoop

DEFAULT_WORKSPACE = Path("~/.nanocore/workspace")
FAKE_NOTICE = "nanocore: a fake that follows a few rules is answering. For a model, use --config."
NO_PROVIDER = "names no provider with an apiKey or an apiBase"

WorkspaceOption = Annotated[
    Path, typer.Option("--workspace", metavar="DIR", help="Holds sessions, logs and tools' files.")
]
ConfigOption = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="A config that names a provider.")
]
LogsOption = Annotated[bool, typer.Option("--logs/--no-logs", help="Tell on stderr what happens.")]


@contextmanager
def open_agent(
    workspace: Path, config_file: Path | None, logs: bool, *, real: bool = False
) -> Iterator["AgentLoop"]:
    """Build the runtime, and send the block's entries to its log. Await `agent.close()`."""
    from nanocore.agent.loop import AgentLoop
    from nanocore.config import load_config
    from nanocore.log import JsonlLogger, Logger, TeeLogger, with_logger

    config = load_config(config_file)
    if config.is_fake and real:
        cause = f"{config_file} {NO_PROVIDER}" if config_file else "there is no --config"
        raise NanocoreError(f"no real model can answer: {cause}")
    workspace = workspace.expanduser()
    loggers: list[Logger] = [JsonlLogger(workspace / "logs" / "nanocore.jsonl")]
    if logs:
        from nanocore.log.narrative import narrate_to

        loggers.append(narrate_to(sys.stderr))
    if config.is_fake and config_file:
        notice = f"nanocore: {config_file} {NO_PROVIDER}, so a fake is answering."
        print(printable(notice), file=sys.stderr)
    elif config.is_fake:
        print(FAKE_NOTICE, file=sys.stderr)
    with closing(TeeLogger(*loggers)) as logger, with_logger(logger):
        yield AgentLoop.from_config(config, workspace, logger=logger)
