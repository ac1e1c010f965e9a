"""Records which of the runtime's main functions call which, with Python's profiling hook."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from types import FrameType
from typing import Any

from nanocore.agent.loop import AgentLoop
from nanocore.agent.runner import AgentRunner
from nanocore.providers.fake import FakeProvider
from nanocore.providers.retry import chat_with_retry
from nanocore.session.checkpoint import Checkpoint
from nanocore.session.manager import SessionManager
from nanocore.tools.registry import ToolRegistry

_ENTRIES: list[Callable[..., Any]] = [AgentLoop.process_direct, AgentLoop._dispatch]
_FUNCTIONS: list[Callable[..., Any]] = [
    *_ENTRIES,
    AgentLoop._process_message,
    AgentLoop._run_state,
    *(member for name, member in vars(AgentLoop).items() if name.startswith("_state_")),
    AgentRunner.run,
    AgentRunner._iterate,
    AgentRunner._iteration,
    AgentRunner._request_model,
    AgentRunner._use_tools,
    AgentRunner._partition_tool_batches,
    AgentRunner._run_batch,
    AgentRunner._run_tool,
    AgentRunner._answer,
    AgentRunner._recover_from_empty,
    AgentRunner._give_up,
    AgentRunner._stop_at_limit,
    chat_with_retry,
    FakeProvider.chat,
    ToolRegistry.execute,
    SessionManager.get_or_create,
    SessionManager.save,
    Checkpoint.begin,
    Checkpoint.add,
    Checkpoint.clear,
]
_NAMES = {id(function.__code__): function.__qualname__ for function in _FUNCTIONS}
_ENTRY_NAMES = {function.__qualname__ for function in _ENTRIES}


@dataclass(frozen=True)
class Call:
    depth: int
    name: str


# The calls of the current task's turn. A task that a turn starts shares the list.
current_calls: ContextVar[list[Call] | None] = ContextVar("current_calls", default=None)
_latest_depth: ContextVar[int] = ContextVar("latest_depth", default=-1)


class CallRecorder:
    def __init__(self) -> None:
        # Python reports every resumption of a coroutine as a call; a known frame is one of those.
        self._depths: dict[FrameType, int] = {}

    @contextmanager
    def recording(self) -> Iterator[None]:
        previous = sys.getprofile()
        if previous is not None and not callable(previous):
            yield  # A real profiler is at work, and there is only one hook.
            return

        def on_event(frame: FrameType, event: Any, argument: Any) -> None:
            if event == "call" and id(frame.f_code) in _NAMES and frame not in self._depths:
                self._note(frame)
            if previous:
                previous(frame, event, argument)

        sys.setprofile(on_event)
        try:
            yield
        finally:
            sys.setprofile(previous)

    def _note(self, frame: FrameType) -> None:
        name = _NAMES[id(frame.f_code)]
        if name in _ENTRY_NAMES:
            current_calls.set([])
            _latest_depth.set(-1)
        caller = frame.f_back
        while caller and caller not in self._depths:
            caller = caller.f_back
        # A new task has no caller on its stack. It belongs under the call that created it.
        depth = self._depths[frame] = 1 + (self._depths[caller] if caller else _latest_depth.get())
        _latest_depth.set(depth)
        if (calls := current_calls.get()) is not None:
            calls.append(Call(depth, name))
