"""Exercise 11: record and replay. README.md has the task."""

import json
from dataclasses import asdict
from pathlib import Path

from nanocore import LLMRequest, LLMResponse, ProviderError, ToolCall, Usage
from nanocore.messages import to_dict
from nanocore.providers.base import Delta, LLMProvider, OnDelta
from nanocore.security.secrets import redact


class Recorder:
    """A provider that asks another, and adds each exchange to the tape."""

    def __init__(self, provider: LLMProvider, tape: Path) -> None:
        self.provider, self.tape = provider, tape

    async def chat(self, request: LLMRequest, on_delta: OnDelta | None = None) -> LLMResponse:
        raise NotImplementedError


class Replayer:
    """A provider that answers from a tape alone."""

    def __init__(self, tape: Path) -> None:
        self.tape = tape

    async def chat(self, request: LLMRequest, on_delta: OnDelta | None = None) -> LLMResponse:
        raise NotImplementedError
