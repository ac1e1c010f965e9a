"""Builds the runtime for a command. Import this only when one runs, as it loads all of it."""

import asyncio
import gc
import sys
from collections.abc import Iterator
from contextlib import AsyncExitStack, closing, contextmanager
from pathlib import Path

from nanocore.agent.loop import AgentLoop
from nanocore.cli.console import tell
from nanocore.config import Config, load_config
from nanocore.errors import NanocoreError, require_extra
from nanocore.log import JsonlLogger, Logger, TeeLogger, with_logger

FAKE_NOTICE = "nanocore: a fake that follows a few rules is answering. For a model, use --config."
NO_PROVIDER = "names no provider with an apiKey or an apiBase"


@contextmanager
def open_agent(
    workspace: Path,
    config_file: Path | None,
    logs: bool,
    record: Path | None = None,
    *,
    real: bool = False,
) -> Iterator[tuple[AgentLoop, asyncio.Runner]]:
    """Build the runtime and the event loop to run it on. The block's entries go to its log."""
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
        tell(f"nanocore: {config_file} {NO_PROVIDER}, so a fake is answering.")
    elif config.is_fake:
        tell(FAKE_NOTICE)
    with (
        closing(TeeLogger(*loggers)) as logger,
        with_logger(logger),
        asyncio.Runner() as event_loop,
    ):
        if record:
            from nanocore.workbook.lab.inside.real import RecordedLoop

            agent: AgentLoop = RecordedLoop.from_config(
                config, workspace, logger=logger, record=record
            )
        else:
            agent = AgentLoop.from_config(config, workspace, logger=logger)
        servers = AsyncExitStack()
        try:
            if config.mcp_servers:
                event_loop.run(_add_mcp_tools(agent, config, config_file, servers))
            yield agent, event_loop
        finally:
            event_loop.run(servers.aclose())


async def _add_mcp_tools(
    agent: AgentLoop, config: Config, config_file: Path | None, stack: AsyncExitStack
) -> None:
    """The agent is still of use without a server, so a failure is told and passed over."""
    from nanocore.workbook.mcp.servers import servers_in

    try:
        servers = servers_in(config)
    except NanocoreError as mistake:
        raise NanocoreError(f"{config_file}: {mistake}") from None
    try:
        require_extra("mcp", "tools.mcpServers", "mcp")
    except NanocoreError as missing:
        tell(f"nanocore: {missing}")
        return
    # Loading the SDK makes a great many lasting objects. Searching them for garbage, now and
    # again at exit, would slow every short run.
    gc.disable()
    from nanocore.workbook.mcp.client import connect, tools_of

    gc.freeze()
    gc.enable()

    connections = await stack.enter_async_context(connect(servers))
    for tool in tools_of(connections):
        agent.tools.register(tool)
    for failed in (connection for connection in connections if connection.problem):
        tell(f"nanocore: going on without the MCP server {failed.name}: {failed.problem}")
