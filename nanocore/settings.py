"""The numbers and words that shape a turn."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    system_prompt: str = "You are a helpful assistant. Use the tools when they help."
    max_iterations: int = 200
    max_tool_result_chars: int = 16_000
    tool_timeout_s: float | None = 120.0
    compact_after_tokens: int = 64_000
    compact_after_messages: int = 120  # Not applied if you give the loop a window of your own.
