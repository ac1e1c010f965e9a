"""Runs a command's async work so that it tidies up, however it is told to stop."""

from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")


def until_stopped(work: Coroutine[Any, Any, T]) -> T | None:
    """The work's result, or None after Ctrl-C, `kill` or the closing of the terminal."""
    import asyncio
    import signal
    import sys

    async def run() -> T:
        task = asyncio.create_task(work)
        if sys.platform != "win32":  # There, asyncio's own Ctrl-C is all that there is.
            for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(stop) != signal.SIG_IGN:  # As nohup has it.
                    asyncio.get_running_loop().add_signal_handler(stop, task.cancel)
        return await task

    with suppress(asyncio.CancelledError, KeyboardInterrupt):
        return asyncio.run(run())
    return None
