"""A provider that answers from a script or a function, and is as strict as a hosted one."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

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
        pieces = reply.deltas or [reply.text]
        if on_delta:
            deltas = [Delta("reasoning", reply.reasoning), *(Delta("text", p) for p in pieces)]
            for delta in deltas:
                if delta.content:
                    await on_delta(delta)
        if reply.error is not None:
            raise ProviderError(
                reply.error, reply.status, code=reply.code, retry_after=reply.retry_after
            )
        if reply.finish_reason == "error":
            raise ProviderError("".join(pieces), 400)
        calls = tuple(ToolCall.parse(c.id, c.name, c.arguments) for c in reply.tool_calls)
        finish_reason = reply.finish_reason or ("tool_calls" if calls else "stop")
        counted = self._count(request, reply) if self._count else Usage()
        usage = counted if reply.usage == Usage() else reply.usage
        return LLMResponse("".join(pieces), calls, reply.reasoning, finish_reason, usage)

    def _next_reply(self, request: LLMRequest) -> Reply:
        reply = self._script(request) if callable(self._script) else next(self._script, None)
        if reply is None:
            raise ProviderError(f"the script has no reply to request {len(self.requests)}", 400)
        return Reply(reply) if isinstance(reply, str) else reply
