"""A provider that answers from a script or a function, and is as strict as a hosted one."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from nanocore.messages import ToolCall
from nanocore.pairing import find_faults
from nanocore.providers.base import Delta, LLMRequest, LLMResponse, OnDelta, ProviderError, Usage


@dataclass(frozen=True)
class Reply:
    """One scripted answer, or with `error` one scripted failure."""

    text: str = ""
    tool_calls: Sequence[ToolCall] = ()
    deltas: Sequence[str] = ()  # The text in pieces, in place of `text`.
    reasoning: str = ""
    usage: Usage = field(default_factory=Usage)
    finish_reason: str | None = None
    error: str | None = None  # Raised after any text has been streamed.
    status: int | None = None
    code: str | None = None
    retry_after: float | None = None
    seconds: float = 0.0  # How long the answer takes. In the lab, that time is simulated.


Script = Iterable[Reply | str] | Callable[[LLMRequest], Reply | str]
Count = Callable[[LLMRequest, Reply], Usage]


class FakeProvider:
    """Gives the next reply of a script, or what a function makes of the request.

    It keeps what it was asked in `requests`. A process that runs for long turns that off.
    `count` gives the usage of a reply that has none of its own.
    """

    def __init__(
        self, script: Script, *, keep_requests: bool = True, count: Count | None = None
    ) -> None:
        self.requests: list[LLMRequest] = []
        self._keep_requests = keep_requests
        self._count = count
        self._script = script if callable(script) else iter(script)

    async def chat(self, request: LLMRequest, on_delta: OnDelta | None = None) -> LLMResponse:
        if self._keep_requests:
            self.requests.append(request)
        if faults := find_faults(request.messages):
            raise ProviderError(f"invalid request: messages[{faults[0][0]}] {faults[0][1]}", 400)
        reply = self._next_reply(request)
        if reply.seconds:
            await asyncio.sleep(reply.seconds)
        if on_delta:
            for delta in deltas_of(reply):
                await on_delta(delta)
        response = response_of(reply)
        if self._count and reply.usage == Usage():
            return replace(response, usage=self._count(request, reply))
        return response

    def _next_reply(self, request: LLMRequest) -> Reply:
        reply = self._script(request) if callable(self._script) else next(self._script, None)
        if reply is None:
            raise ProviderError(f"the script has no reply to request {len(self.requests)}", 400)
        return Reply(reply) if isinstance(reply, str) else reply


def deltas_of(reply: Reply) -> list[Delta]:
    pieces = (Delta("text", piece) for piece in reply.deltas or [reply.text])
    return [delta for delta in (Delta("reasoning", reply.reasoning), *pieces) if delta.content]


def response_of(reply: Reply) -> LLMResponse:
    """Raises ProviderError if the reply is a failure."""
    text = "".join(reply.deltas or [reply.text])
    if reply.error is not None:
        raise ProviderError(
            reply.error, reply.status, code=reply.code, retry_after=reply.retry_after
        )
    if reply.finish_reason == "error":
        raise ProviderError(text, 400)
    calls = tuple(ToolCall.parse(c.id, c.name, c.arguments) for c in reply.tool_calls)
    finish_reason = reply.finish_reason or ("tool_calls" if calls else "stop")
    return LLMResponse(text, calls, reply.reasoning, finish_reason, reply.usage)
