"""The model's side of a stage: what it may answer, and the record of what it was asked."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from nanocore.audit.staging.points import Points
from nanocore.messages import Json, Message
from nanocore.pairing import find_faults
from nanocore.providers.base import (
    Delta,
    LLMProvider,
    LLMRequest,
    LLMResponse,
    OnDelta,
    ProviderError,
)
from nanocore.providers.fake import FakeProvider, Reply
from nanocore.record import Failure, Place, Recorder, Request, Response

QUIRKS = frozenset({"interleaved", "null_content", "usage_chunk", "comments", "split"})
QUIRKS |= {"blocks", "late_chunk", "no_arguments", "error_page"}  # For the stricter rules.
ENCRYPTED = "EmwKAhgBEgy3va3pzix"  # Reasoning that Anthropic's format sends as `redacted_thinking`.


@dataclass(frozen=True)
class WireReply(Reply):
    """A reply, and how it travels over HTTP."""

    quirks: frozenset[str] = frozenset()  # Of QUIRKS: what real streams do, and loses nothing.
    break_at: float | None = None  # The body stops at this share of the bytes before its ending.
    closes: bool = False  # A stream breaks between two events, and closes with no error.
    stalls: bool = False  # The body starts, and then nothing comes until the client leaves.
    pings: bool = False  # Keep-alives go on coming in that stall.
    needs_reasoning: bool = False  # Its calls are refused later, if they come without it.


@dataclass
class OpenRequest:
    """A recorded request, which gets one outcome. An exception in its block abandons it."""

    number: int
    request: LLMRequest
    body: Json
    recorder: Recorder
    place: Place
    shown: str = ""  # The text that has been streamed.
    is_over: bool = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, raised: object, *_: object) -> None:
        if raised:
            self.abandon()

    def fail(self, e: ProviderError, invalid: bool = False) -> None:
        self.end(Failure(self.number, str(e), e.status, e.code, e.retry_after, self.shown, invalid))

    def abandon(self) -> None:
        """The agent has stopped waiting."""
        self.end(Failure(self.number, shown=self.shown))

    def end(self, outcome: Response | Failure) -> None:
        if not self.is_over:
            self.is_over = True
            self.recorder.add(outcome, self.place)


class KeyNumbers:
    """Lets a record say that a request came with another key, and not what the key is."""

    def __init__(self) -> None:
        self._numbers = {hash(""): 0}

    def number(self, key: str) -> int:
        return self._numbers.setdefault(hash(key), len(self._numbers))


def key_in(headers: Mapping[str, str]) -> str:
    return " ".join(headers.get(name, "") for name in ("authorization", "x-api-key", "api-key"))


class WatchedModel:
    """A provider that records each request and its outcome, with the point `model:N` between.

    An agent that makes requests of its own moves every N. So a model function may have a method
    `topic_of(request)`, and the request then passes the point `topic:NAME` as well.
    """

    is_verbatim = False  # Its replies are a real provider's, and so is its say on what is valid.

    def __init__(
        self,
        source: LLMProvider | Sequence[Reply | str] | Callable[[LLMRequest], Reply | str],
        recorder: Recorder,
        points: Points,
        topic_of: Callable[[LLMRequest], str] | None = None,
    ) -> None:
        self._source, self._recorder, self._points = source, recorder, points
        self._topic_of, self._asked_again = topic_of, 0
        self._keys = KeyNumbers()
        self.reasoning: dict[str, set[str]] = {}  # What must come back with each call, by its id.

    async def chat(self, request: LLMRequest, on_delta: OnDelta | None = None) -> LLMResponse:
        """For a runtime in this process, which gets the runtime's own strict fake."""

        async def pass_on(delta: Delta) -> None:
            assert on_delta is not None
            exchange.shown += delta.content if delta.kind == "text" else ""
            await on_delta(delta)

        with self.exchange(request, on_delta is not None, {}) as exchange:
            await self._reach(exchange)
            provider = self._source
            if callable(provider) or isinstance(provider, Sequence):
                provider = FakeProvider(lambda asked: self._reply(asked, exchange.number))
            try:
                reply = await provider.chat(request, pass_on if on_delta else None)
            except ProviderError as error:
                exchange.fail(error, error.status == 400 and bool(find_faults(request.messages)))
                raise
            exchange.end(Response(exchange.number, reply))
            return reply

    def exchange(self, request: LLMRequest, stream: bool, body: Json, key: str = "") -> OpenRequest:
        """Record that a request has come."""
        number, credentials = self._recorder.count("request"), self._keys.number(key)
        asked = request.model, request.messages, request.tools
        self._recorder.add(Request(number, *asked, stream, body, credentials))
        return OpenRequest(number, request, body, self._recorder, self._recorder.place)

    async def ask(self, exchange: OpenRequest, request: LLMRequest, truncates: bool) -> Reply:
        """The script's reply to a served request. If it `truncates`, an overflow is not the end."""
        await self._reach(exchange)
        reply = self._reply(request, exchange.number)
        while truncates and reply.code == "context_length_exceeded":
            shorter = _without_the_oldest(request.messages)
            truncates, self._asked_again = shorter != request.messages, self._asked_again + 1
            reply = self._reply(request := replace(request, messages=shorter), exchange.number)
        if reply.seconds:
            await asyncio.sleep(reply.seconds)
        return reply

    async def _reach(self, exchange: OpenRequest) -> None:
        await self._points.reach(f"model:{exchange.number}")
        if self._topic_of:
            await self._points.reach(f"topic:{self._topic_of(exchange.request)}")

    def _reply(self, request: LLMRequest, number: int) -> Reply:
        reply: Reply | str = no_reply_to(number)
        if callable(self._source):
            try:
                reply = self._source(request)
            except ProviderError as e:
                reply = Reply(error=str(e), status=e.status, code=e.code, retry_after=e.retry_after)
        elif isinstance(self._source, Sequence):
            # Request N gets reply N, even if it was held while later requests were answered.
            reply = next(iter(self._source[number - 1 + self._asked_again :]), reply)
        return Reply(reply) if isinstance(reply, str) else reply


def no_reply_to(number: int) -> Reply:
    return Reply(error=f"the script has no reply to request {number}", status=400)


def _without_the_oldest(messages: tuple[Message, ...]) -> tuple[Message, ...]:
    """Drop the oldest turn or, if there is only one, its oldest round of calls."""
    for role in "user", "assistant":
        starts = [index for index, message in enumerate(messages) if message.role == role]
        if len(starts) > 1:
            return messages[: starts[0]] + messages[starts[1] :]
    return messages
