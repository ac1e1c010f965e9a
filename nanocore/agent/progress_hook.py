"""The hook that turns the runner's callbacks into progress for a screen."""

from nanocore.agent.hook import AgentHook, HookContext
from nanocore.bus import events
from nanocore.messages import ToolCall
from nanocore.providers.base import ProviderError
from nanocore.security.secrets import StreamRedactor, redact
from nanocore.tools.base import ToolResult


class ProgressHook(AgentHook):
    """Made anew for each turn, because it knows where that turn's progress goes."""

    def __init__(self, on_progress: events.OnProgress) -> None:
        self._send = on_progress
        self._text_began = False
        self._held_space = ""
        self._reasoning, self._text = StreamRedactor(), StreamRedactor()

    async def on_reasoning(self, context: HookContext, delta: str) -> None:
        await self._send_reasoning(self._reasoning.feed(delta))

    async def on_stream(self, context: HookContext, delta: str) -> None:
        await self._send_text(self._text.feed(delta))

    async def on_stream_end(self, context: HookContext, resuming: bool) -> None:
        # The rest of a key can come after a delta of the other kind, or after a cut.
        if not (resuming and context.response and context.response.finish_reason == "length"):
            await self._send_reasoning(self._reasoning.finish())
            await self._send_text(self._text.finish())
        self._text_began, self._held_space = False, ""
        await self._send(events.StreamEnded(resuming))

    async def on_retry(self, context: HookContext, seconds: float, error: ProviderError) -> None:
        await self._send(events.RetryWait(seconds, str(error)))

    async def before_execute_tools(self, context: HookContext) -> None:
        if not context.streaming and context.response and context.response.content.strip():
            await self._send(events.Remark(redact(context.response.content.strip())))

    async def on_tool_start(self, context: HookContext, call: ToolCall) -> None:
        await self._send(events.ToolStarted(_redacted(call)))

    async def on_tool_end(self, context: HookContext, result: ToolResult) -> None:
        await self._send(events.ToolFinished(_redacted(result.call), result.ok))

    async def _send_reasoning(self, delta: str) -> None:
        if delta:
            await self._send(events.ReasoningDelta(delta))

    async def _send_text(self, delta: str) -> None:
        # A stored reply is stripped. To add up to the same text, the deltas hold white space
        # back until something follows it.
        text = self._held_space + delta if self._text_began else delta.lstrip()
        visible = text.rstrip()
        self._held_space = text[len(visible) :]
        if visible:
            self._text_began = True
            await self._send(events.TextDelta(visible))


def _redacted(call: ToolCall) -> ToolCall:
    return ToolCall.parse(call.id, call.name, redact(call.arguments_text))
