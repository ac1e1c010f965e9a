"""Hooks: callbacks from inside the runner, for whoever wants to follow a run."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from nanocore import log
from nanocore.messages import Message, ToolCall
from nanocore.providers.base import LLMResponse, ProviderError, Usage
from nanocore.tools.base import ToolResult


@dataclass
class HookContext:
    """One run as hooks see it. The same object comes with every callback of that run."""

    session_key: str
    model: str
    streaming: bool
    messages: list[Message]
    usage: Usage = field(default_factory=Usage)  # The total of the run so far.
    # These three belong to the current iteration.
    iteration: int = 0
    response: LLMResponse | None = None
    tool_results: list[ToolResult] = field(default_factory=list)
    # These two are set when the run ends.
    final_content: str | None = None
    stop_reason: str | None = None


class AgentHook:
    """Override what you need. One hook serves every session, so runs can overlap in it."""

    async def before_run(self, context: HookContext) -> None:
        """The run begins."""

    async def before_iteration(self, context: HookContext) -> None:
        """The model is about to be asked."""

    async def on_reasoning(self, context: HookContext, delta: str) -> None:
        """A piece of reasoning arrived, in a streaming run."""

    async def on_stream(self, context: HookContext, delta: str) -> None:
        """A piece of text arrived, in a streaming run."""

    async def on_stream_end(self, context: HookContext, resuming: bool) -> None:
        """A streamed reply is over. With `resuming`, the run goes on."""

    async def on_retry(self, context: HookContext, seconds: float, error: ProviderError) -> None:
        """A request failed, and will be sent again after a wait."""

    async def before_execute_tools(self, context: HookContext) -> None:
        """The calls in `context.response` are about to run."""

    async def refuse_tool_call(self, context: HookContext, call: ToolCall) -> str | None:
        """Return a reason to keep this call from running. The model gets it as an error.

        The arguments are those that the tool would get. If this raises, the call is refused.
        """
        return None

    async def on_tool_start(self, context: HookContext, call: ToolCall) -> None:
        """One call is taken up. It may yet be refused or turn out invalid."""

    async def on_tool_end(self, context: HookContext, result: ToolResult) -> None:
        """One call has its result. Calls in a batch end in any order."""

    async def after_iteration(self, context: HookContext) -> None:
        """The model's reply has been dealt with, and any tools have finished."""

    async def after_run(self, context: HookContext) -> None:
        """The run has a result, even if that is an error. Not called after a cancellation."""

    async def on_finally(self, context: HookContext) -> None:
        """The run is over, however it ended."""


class Hooks:
    """Calls each of a run's hooks in order. One that fails is reported, and the run goes on."""

    def __init__(self, hooks: Iterable[AgentHook], context: HookContext) -> None:
        self._hooks = list(hooks)
        self._context = context

    async def call(self, callback: str, *arguments: object) -> list[Any]:
        answers = []
        for hook in self._hooks:
            try:
                answers.append(await getattr(hook, callback)(self._context, *arguments))
            except Exception as failure:
                name = f"{type(hook).__name__}.{callback}"
                log.error("nanocore.hook.failed", f"Hook {name} failed: {failure!r}", hook=name)
                answers.append(f"{name} failed")  # To a guard, any answer is a refusal.
        return answers
