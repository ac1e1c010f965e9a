"""The model's side of a stage: what it may answer, and the record of what it was asked."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from nanocore.audit.staging.points import Points
from nanocore.messages import Json
from nanocore.providers.base import (
    Delta,
    LLMProvider,
    LLMRequest,
    LLMResponse,
    OnDelta,
    ProviderError,
)
from nanocore.providers.fake import FakeProvider, Reply
from nanocore.record import Failure, Recorder, Request, Response

QUIRKS = frozenset({"interleaved", "null_content", "usage_chunk", "comments", "split"})


@dataclass(frozen=True)
class WireReply(Reply):
    """A reply, and how it travels over HTTP."""

    quirks: frozenset[str] = frozenset()  # Of QUIRKS: what real streams do, and loses nothing.
    break_at: float | None = None  # The body stops at this share of the bytes before its ending.
    stalls: bool = False  # The body starts, and then nothing comes until the client leaves.
    needs_reasoning: bool = False  # Its calls are refused later, if they come without it.


class WatchedModel:
    """A provider that records each request and its outcome, with the point `model:N` between.

    An agent that makes requests of its own moves every N. So a model function may have a method
    `topic_of(request)`, and the request then passes the point `topic:NAME` as well.
    """

    def __init__(
        self,
        source: LLMProvider | Sequence[Reply | str],
        recorder: Recorder,
        points: Points,
        topic_of: Callable[[LLMRequest], str] | None = None,
    ) -> None:
        self._topic_of = topic_of
        self._source, self._recorder, self._points = source, recorder, points

    async def chat(
        self, request: LLMRequest, on_delta: OnDelta | None = None, body: Json | None = None
    ) -> LLMResponse:
        add, number, shown = self._recorder.add, self._recorder.count("request"), list[str]()

        async def pass_on(delta: Delta) -> None:
            assert on_delta is not None
            if delta.kind == "text":
                shown.append(delta.content)
            await on_delta(delta)

        stream = on_delta is not None
        add(Request(number, request.model, request.messages, request.tools, stream, body or {}))
        try:
            await self._points.reach(f"model:{number}")
            if self._topic_of:
                await self._points.reach(f"topic:{self._topic_of(request)}")
            reply = await self._provider(number).chat(request, pass_on if stream else None)
        except ProviderError as e:
            add(Failure(number, str(e), e.status, e.code, e.retry_after, "".join(shown)))
            raise
        except BaseException:
            add(Failure(number, shown="".join(shown)))
            raise
        add(Response(number, reply))
        return reply

    def refuse(self, body: Json, error: ProviderError) -> None:
        """Record a request that could not be read as one."""
        number = self._recorder.count("request")
        self._recorder.add(Request(number, "", (), body=body))
        self._recorder.add(Failure(number, str(error), error.status, error.code))

    def _provider(self, number: int) -> LLMProvider:
        if not isinstance(self._source, Sequence):
            return self._source
        # Request N gets reply N, even if it was held while later requests were answered.
        missing = Reply(error=f"the script has no reply to request {number}", status=400)
        return FakeProvider(self._source[number - 1 : number] or [missing])
