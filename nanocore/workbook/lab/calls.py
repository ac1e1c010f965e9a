"""Records which of the runtime's main functions call which.

Each is wrapped while the lab runs. Python's profiling hook would do too, at twice the run's time.
"""

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from nanocore.agent import compaction, runner
from nanocore.agent.loop import AgentLoop
from nanocore.agent.runner import AgentRunner
from nanocore.providers.fake import FakeProvider
from nanocore.session.checkpoint import Checkpoint
from nanocore.session.manager import SessionManager
from nanocore.tools.registry import ToolRegistry

_ENTRIES = ["process_direct", "_dispatch"]  # Each begins a turn's list.
_STATES = [name for name in vars(AgentLoop) if name.startswith("_state_")]
_FUNCTIONS = {
    AgentLoop: [*_ENTRIES, "_process_message", "_run_state", *_STATES],
    AgentRunner: [
        *("run", "_iterate", "_iteration", "_request_model"),
        *("_use_tools", "_partition_tool_batches", "_run_batch", "_run_tool"),
        *("_answer", "_recover_from_empty", "_give_up", "_stop_at_limit"),
    ],
    runner: ["chat_with_retry"],
    compaction: ["chat_with_retry"],
    FakeProvider: ["chat"],
    ToolRegistry: ["execute"],
    SessionManager: ["get_or_create", "save"],
    Checkpoint: ["begin", "add", "clear"],
}


@dataclass(frozen=True)
class Call:
    depth: int
    name: str


# This turn's calls, and the depth of the next. A task inherits both from the call that starts it.
_chain: ContextVar[tuple[list[Call], int]] = ContextVar("chain")


def current_calls() -> list[Call]:
    return _chain.get(([], 0))[0]


def _wrap(function: Callable[..., Any]) -> Callable[..., Any]:
    if isinstance(function, staticmethod):
        return staticmethod(_wrap(function.__func__))
    call_at = functools.cache(lambda depth: Call(depth, function.__qualname__))

    def note() -> tuple[list[Call], int]:
        """Add the call to the chain, and return the chain to put back afterwards."""
        outer = _chain.get(([], 0))
        calls, depth = ([], 0) if function.__name__ in _ENTRIES else outer
        calls.append(call_at(depth))
        _chain.set((calls, depth + 1))
        return outer

    def plain(*args: Any, **kwargs: Any) -> Any:
        outer = note()
        try:
            return function(*args, **kwargs)
        finally:
            _chain.set(outer)

    async def awaited(*args: Any, **kwargs: Any) -> Any:
        outer = note()
        try:
            return await function(*args, **kwargs)
        finally:
            _chain.set(outer)

    return functools.wraps(function)(awaited if inspect.iscoroutinefunction(function) else plain)


_WRAPPED = [
    (owner, name, vars(owner)[name], _wrap(vars(owner)[name]))
    for owner, names in _FUNCTIONS.items()
    for name in names
]


@contextmanager
def recording_calls() -> Iterator[None]:
    """A function that somebody else has replaced, such as a test, is left as they made it."""
    ours = [(owner, name, f, w) for owner, name, f, w in _WRAPPED if vars(owner)[name] is f]
    for owner, name, _, wrapper in ours:
        setattr(owner, name, wrapper)
    try:
        yield
    finally:
        for owner, name, function, wrapper in ours:
            if vars(owner)[name] is wrapper:
                setattr(owner, name, function)
