"""The one layer that retries. Two layers would multiply each other's attempts and waits."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace

from nanocore import log
from nanocore.clock import SYSTEM_CLOCK, Clock, ms_since
from nanocore.messages import AssistantMessage, estimate_tokens
from nanocore.providers.base import (
    Delta,
    LLMProvider,
    LLMRequest,
    LLMResponse,
    OnDelta,
    ProviderError,
    Usage,
)
from nanocore.providers.causes import REFUSED_TOOL

RETRY_DELAYS = (1.0, 2.0, 4.0)
MAX_RETRY_AFTER = 60.0
# Codes for failures that waiting cannot cure, whatever status they come with.
HOPELESS_CODES = ("insufficient_quota", "provider_bug")

OnRetry = Callable[[float, ProviderError], Awaitable[object]]


def is_transient(error: ProviderError) -> bool:
    """Could the same request succeed later? The status and the kind of failure decide."""
    if error.code in HOPELESS_CODES or error.is_overflow:
        return False
    if error.cause == "bad_call":  # The model slipped, and the request is sound.
        return True
    return error.status is None or error.status in (408, 409, 429) or error.status >= 500


async def chat_with_retry(
    provider: LLMProvider,
    request: LLMRequest,
    on_delta: OnDelta | None = None,
    on_retry: OnRetry | None = None,
    clock: Clock = SYSTEM_CLOCK,
) -> LLMResponse:
    """Ask until there is an answer, or raise the last ProviderError. The answer has a usage."""
    text_shown = False

    async def relay(delta: Delta) -> None:
        nonlocal text_shown
        text_shown = text_shown or delta.kind == "text"
        if on_delta:
            await on_delta(delta)

    for attempt, delay in enumerate(RETRY_DELAYS, start=1):
        try:
            return await _attempt(provider, request, relay if on_delta else None, attempt, clock)
        except ProviderError as error:
            if fewer := _without_refused_tool(request, error):
                return await chat_with_retry(provider, fewer, on_delta, on_retry, clock)
            # Text on the user's screen cannot be taken back, and a retry would repeat it.
            if text_shown or not is_transient(error):
                raise
            seconds = min(error.retry_after or delay, MAX_RETRY_AFTER)
            report = f"LLM transient error (attempt {attempt}), retrying in {seconds:g}s: {error}"
            log.warn("nanocore.model.retried", report, attempt=attempt, seconds=seconds)
            if on_retry:
                await on_retry(seconds, error)
            await asyncio.sleep(seconds)
    return await _attempt(provider, request, on_delta, len(RETRY_DELAYS) + 1, clock)


def _without_refused_tool(request: LLMRequest, error: ProviderError) -> LLMRequest | None:
    """One tool with a schema that the server refuses must not stop every chat."""
    if error.status in (400, 422) and (found := REFUSED_TOOL.search(str(error))):
        for index, tool in enumerate(request.tools):
            if (name := tool["function"]["name"]) == found["name"] or str(index) == found["index"]:
                log.warn("nanocore.tool.refused", f"Going on without {name}: {error}", tool=name)
                return replace(request, tools=request.tools[:index] + request.tools[index + 1 :])
    return None


async def _attempt(
    provider: LLMProvider, request: LLMRequest, on_delta: OnDelta | None, number: int, clock: Clock
) -> LLMResponse:
    started = clock.monotonic()
    try:
        response = await provider.chat(request, on_delta)
    except Exception as error:
        if not isinstance(error, ProviderError):
            error = ProviderError(f"{type(error).__name__}: {error}", code="provider_bug")
        log.log(
            "nanocore.model.failed",
            model=request.model,
            attempt=number,
            duration_ms=ms_since(clock, started),
            status=error.status,
            error=str(error),
        )
        raise error from None
    log.log(
        "nanocore.model.replied",
        model=request.model,
        attempt=number,
        duration_ms=ms_since(clock, started),
        finish_reason=response.finish_reason,
    )
    if not response.usage.total_tokens:
        response = replace(response, usage=_estimate_usage(request, response))
    log.log("nanocore.usage", model=request.model, **response.usage.to_dict())
    return response


def _estimate_usage(request: LLMRequest, response: LLMResponse) -> Usage:
    reply = AssistantMessage(response.content, response.tool_calls, response.reasoning_content)
    prompt, completion = estimate_tokens(request.messages), estimate_tokens([reply])
    return Usage(prompt, completion, estimated_tokens=prompt + completion)
