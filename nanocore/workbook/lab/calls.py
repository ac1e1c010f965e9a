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
        self._known: dict[FrameType, tuple[list[Call] | None, int]] = {}

    @contextmanager
    def recording(self) -> Iterator[None]:
        previous = sys.getprofile()
        if previous is not None and not callable(previous):
            yield  # A real profiler is at work, and there is only one hook.
            return

        def on_event(frame: FrameType, event: Any, argument: Any) -> None:
            if event == "call" and id(frame.f_code) in _NAMES and frame not in self._known:
                self._note(frame)
            if previous:
                previous(frame, event, argument)

        sys.setprofile(on_event)
        try:
            yield
        finally:
            sys.setprofile(previous)

    def _note(self, frame: FrameType) -> None:
        name, caller = _NAMES[id(frame.f_code)], frame.f_back
        while caller and caller not in self._known:
            caller = caller.f_back
        if name in _ENTRY_NAMES:
            calls: list[Call] | None = []
            depth = -1
        elif caller:
            calls, depth = self._known[caller]
        else:  # A new task has no caller on its stack. It belongs under the call that created it.
            calls, depth = current_calls.get(), _latest_depth.get()
        self._known[frame] = calls, depth + 1
        current_calls.set(calls)
        _latest_depth.set(depth + 1)
        if calls is not None:
            calls.append(Call(depth + 1, name))
