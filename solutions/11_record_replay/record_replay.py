"""Exercise 11: record and replay."""

import json
from collections import defaultdict, deque
from dataclasses import asdict
from pathlib import Path

from nanocore import LLMRequest, LLMResponse, ProviderError, ToolCall, Usage
from nanocore.messages import Json, to_dict
from nanocore.providers.base import Delta, LLMProvider, OnDelta
from nanocore.security.secrets import redact


def describe(request: LLMRequest) -> Json:
    messages = [to_dict(message) for message in request.messages]
    return {"model": request.model, "messages": messages, "tools": request.tools}


def identity(described: Json) -> str:
    """The same text for equal requests, whether or not the API key has been blanked yet."""
    return redact(json.dumps(described, sort_keys=True))


class Recorder:
    def __init__(self, provider: LLMProvider, tape: Path) -> None:
        self.provider, self.tape = provider, tape

    async def chat(self, request: LLMRequest, on_delta: OnDelta | None = None) -> LLMResponse:
        deltas: list[Json] = []  # Not on self: requests overlap.
        exchange = {"request": describe(request), "deltas": deltas}

        async def relay(delta: Delta) -> None:
            deltas.append(asdict(delta))
            await on_delta(delta)

        try:
            response = await self.provider.chat(request, relay if on_delta else None)
        except ProviderError as error:
            details = {"status": error.status, "code": error.code, "retry_after": error.retry_after}
            self._write(exchange | {"error": {"message": str(error), **details}})
            raise
        self._write(exchange | {"response": asdict(response)})
        return response

    def _write(self, exchange: Json) -> None:
        # Keys are not sorted here: the order of a call's arguments is part of what was said.
        with self.tape.open("a", encoding="utf-8") as file:
            file.write(redact(json.dumps(exchange)) + "\n")


class Replayer:
    def __init__(self, tape: Path) -> None:
        self._unused: defaultdict[str, deque[Json]] = defaultdict(deque)
        with tape.open(encoding="utf-8") as file:
            for exchange in map(json.loads, file):
                self._unused[identity(exchange["request"])].append(exchange)

    async def chat(self, request: LLMRequest, on_delta: OnDelta | None = None) -> LLMResponse:
        waiting = self._unused[identity(describe(request))]
        if not waiting:
            raise ProviderError("This request is not on the tape.", 400, code="not_recorded")
        exchange = waiting.popleft()
        if on_delta:
            for delta in exchange["deltas"]:
                await on_delta(Delta(**delta))
        if "error" in exchange:
            raise ProviderError(**exchange["error"])
        fields = exchange["response"]
        calls = tuple(ToolCall(**call) for call in fields["tool_calls"])
        return LLMResponse(**fields | {"tool_calls": calls, "usage": Usage(**fields["usage"])})
