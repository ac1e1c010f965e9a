"""A scenario: what the model will say, which tools exist, and what happens, step by step.

Steps name *points*: `state:RUN` is the entry to that state, `tool:NAME` is inside that tool,
`tool:N` is inside the Nth run of any tool, and `model:N` is request N, sent but not yet answered.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

from nanocore.errors import NanocoreError
from nanocore.messages import Json, Message
from nanocore.providers.base import LLMRequest
from nanocore.providers.fake import Reply
from nanocore.settings import Settings

Path = Literal["direct", "bus"]


class ScenarioError(NanocoreError):
    """A mistake in a scenario. The message begins with its place."""


@dataclass(frozen=True)
class ToolRun:
    """What a scripted tool does once, when it is given these arguments."""

    arguments: Json
    result: str = ""
    error: str | None = None
    raises: str = ""  # The name of the exception that carries `error`. By default, ToolError.
    seconds: float = 0.0


@dataclass(frozen=True)
class ScriptedTool:
    """A tool that gives the same `result`, or raises with `error`, unless one of `runs` fits."""

    name: str
    result: str = ""
    _: KW_ONLY
    error: str | None = None
    parameters: Json = field(default_factory=lambda: {"type": "object"})
    concurrency_safe: bool = False
    seconds: float = 0.0
    goal: Literal["start", "complete"] | None = None  # Also acts as that real goal tool.
    description: str = "A scripted tool."
    runs: Sequence[ToolRun] = ()


@dataclass(frozen=True)
class Send:
    """Send a message. With `wait=False` the next step follows before any time has passed."""

    text: str
    session: str = "cli:direct"
    _: KW_ONLY
    path: Path | None = None  # Overrides the scenario's.
    wait: bool = True


@dataclass(frozen=True)
class Hold:
    """From now on, whatever reaches the point waits there."""

    point: str


@dataclass(frozen=True)
class Release:
    point: str


@dataclass(frozen=True)
class Fail:
    """Raise an exception the next time the point is reached."""

    point: str


@dataclass(frozen=True)
class Slow:
    """From now on, passing the point takes this many simulated seconds."""

    point: str
    seconds: float


@dataclass(frozen=True)
class Crash:
    """The process dies with no clean-up. A new one, with nothing held, takes the next step."""


@dataclass(frozen=True)
class SwitchModel:
    model: str


@dataclass(frozen=True)
class Do:
    """Call a plain or async function with the live runtime. What it raises, the lab raises."""

    action: Callable[[Any], object]


Step = Send | Hold | Release | Fail | Slow | Crash | SwitchModel | Do


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """After each step, the runtime runs until everything in it is idle or held.

    `model` is one reply for each request, across all turns and restarts, or a function of the
    request. A string in `tools` names one of the runtime's own tools, such as "read_file".
    `sessions` gives a key's stored lines: messages, raw records, or text written as it is.
    """

    steps: Sequence[Step]
    model: Sequence[Reply | str] | Callable[[LLMRequest], Reply | str] = ()
    tools: Sequence[ScriptedTool | str] = ()
    path: Path = "direct"
    files: Mapping[str, str] = field(default_factory=dict)
    sessions: Mapping[str, Sequence[Message | Json | str]] = field(default_factory=dict)
    streaming: bool = False
    max_iterations: int = Settings.max_iterations
    max_tool_result_chars: int = Settings.max_tool_result_chars
    compact_after_tokens: int = Settings.compact_after_tokens
    tool_timeout_s: float | None = None  # Off, or every held tool would time out.
    system_prompt: str = Settings.system_prompt
    model_name: str = "model-a"
    name: str = ""
    description: str = ""

    def __post_init__(self) -> None:
        for name, one in (("steps", Step), ("model", Reply | str), ("tools", ScriptedTool | str)):
            if isinstance(value := getattr(self, name), one):  # The brackets were left off.
                object.__setattr__(self, name, [value])
        if hasattr(self.model, "chat"):
            raise ScenarioError("model: this is a provider. Pass it to lab.run as `provider=`.")

    @property
    def settings(self) -> Settings:
        return Settings(
            system_prompt=self.system_prompt,
            max_iterations=self.max_iterations,
            max_tool_result_chars=self.max_tool_result_chars,
            tool_timeout_s=self.tool_timeout_s,
            compact_after_tokens=self.compact_after_tokens,
        )


def describe(step: Step) -> str:
    """A step that is no message and no crash, in a few words."""
    if isinstance(step, SwitchModel):
        return f"switch to {step.model}"
    return f"{type(step).__name__.lower()} {getattr(step, 'point', '')}".strip()
