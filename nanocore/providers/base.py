"""What the runtime asks of a model provider, and what it gets back."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Literal, Protocol

from nanocore.errors import NanocoreError
from nanocore.messages import AssistantMessage, Json, Message, ToolCall
from nanocore.providers.causes import find_cause
from nanocore.security.secrets import redact


@dataclass(frozen=True)
class Usage:
    """Token counts. They add up with `+`, and a total remembers how much of it was a guess."""

    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached_tokens: int = 0  # The part of `prompt_tokens` that the provider had seen before.
    estimated_tokens: int = 0  # The part of `total_tokens` that no provider reported.

    @property
    def total_tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens

    @property
    def provider_tokens(self) -> int:
        return self.total_tokens - self.estimated_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.prompt_tokens + other.prompt_tokens,
            self.completion_tokens + other.completion_tokens,
            self.cached_tokens + other.cached_tokens,
            self.estimated_tokens + other.estimated_tokens,
        )

    def to_dict(self) -> dict[str, int]:
        totals = {"total_tokens": self.total_tokens, "provider_tokens": self.provider_tokens}
        return vars(self) | totals


@dataclass(frozen=True)
class LLMRequest:
    model: str
    messages: tuple[Message, ...]
    tools: tuple[Json, ...] = ()  # Definitions in the Chat Completions shape.


@dataclass(frozen=True)
class LLMResponse:
    content: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    reasoning_content: str = ""
    finish_reason: str = "stop"
    usage: Usage = field(default_factory=Usage)  # All zero if the provider reported none.
    extra: Json = field(default_factory=dict, repr=False, hash=False)  # Goes onto the message.

    @property
    def wants_tools(self) -> bool:
        """A call in a reply that was cut off or filtered may be half written, so it never runs."""
        return bool(self.tool_calls) and self.finish_reason in ("tool_calls", "stop")

    @property
    def message(self) -> AssistantMessage:
        calls = self.tool_calls if self.wants_tools else ()
        return AssistantMessage(self.content.strip(), calls, self.reasoning_content, self.extra)


Kind = Literal["text", "reasoning"]


@dataclass(frozen=True)
class Delta:
    """A piece of a reply that is still being written."""

    kind: Kind
    content: str


OnDelta = Callable[[Delta], Awaitable[None]]


class ProviderError(NanocoreError):
    """A failed request. `status` is the HTTP status, or None if the connection broke."""

    __slots__ = ("cause",)  # Not in `vars(error)`, which programs pass on to `Reply`.

    def __init__(
        self,
        message: str,
        status: int | None = None,
        *,
        code: str | None = None,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(redact(message))  # Servers do quote the key back.
        self.status = status
        self.code = code and redact(code)
        self.retry_after = retry_after
        self.cause = find_cause(status, code, message)

    @property
    def is_overflow(self) -> bool:
        """The request was too long for the model. Only a shorter one can succeed."""
        return self.cause in ("over_context", "over_rate_limit")


class LLMProvider(Protocol):
    async def chat(self, request: LLMRequest, on_delta: OnDelta | None = None) -> LLMResponse:
        """Make one attempt, and raise ProviderError if it fails. Retrying is the caller's job.

        With `on_delta`, pass on each piece as it arrives. The response is whole either way.
        """
