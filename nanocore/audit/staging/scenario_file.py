"""Reads a scenario from JSON, and reports a mistake with its place."""

import json
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from nanocore.audit.staging import scenario as lab
from nanocore.audit.staging.scenario import Scenario, ScenarioError
from nanocore.messages import Json, ToolCall
from nanocore.providers.base import Usage
from nanocore.providers.fake import Reply

MAX_BYTES = 20_000_000
MAX_SECONDS = 3600

Seconds = Annotated[float, Field(ge=0, le=MAX_SECONDS)]
Positive = Annotated[int, Field(ge=1)]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class _Run(_Strict):
    arguments: Json = {}
    result: str = ""
    error: str | None = None
    raises: str = Field("", pattern=r"^\w*$")
    seconds: Seconds = 0


class _Tool(_Strict):
    name: str
    description: str = lab.ScriptedTool.description
    runs: list[_Run] = []
    result: str | None = None
    raises: str | None = Field(None, alias="raise")
    parameters: Json = {"type": "object"}
    concurrency_safe: bool = False
    seconds: Seconds = 0
    goal: Literal["start", "complete"] | None = None

    def build(self) -> lab.ScriptedTool | str:
        if self.model_fields_set == {"name"}:
            return self.name  # One of the runtime's own tools.
        same = self.model_dump(exclude={"result", "raises", "runs"})
        runs = tuple(lab.ToolRun(**run.model_dump()) for run in self.runs)
        return lab.ScriptedTool(result=self.result or "", error=self.raises, runs=runs, **same)


class _Call(_Strict):
    id: str
    name: str
    arguments: Any = {}  # Models do send other things than an object.

    def build(self) -> ToolCall:
        plain = isinstance(self.arguments, dict | str)
        return ToolCall(self.id, self.name, self.arguments if plain else json.dumps(self.arguments))


class _Usage(_Strict):
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached_tokens: int = 0
    total_tokens: int = Field(default=0, exclude=True)  # Always worked out from the first two.


class _Reply(_Strict):
    text: str | None = None
    deltas: list[str] = []
    reasoning: str = ""
    tool_calls: list[_Call] = []
    usage: _Usage = _Usage()
    finish_reason: str | None = None
    error: str | None = None
    status: int | None = None
    code: str | None = None
    retry_after: Seconds | None = None
    seconds: Seconds = 0

    def build(self) -> Reply:
        calls = [call.build() for call in self.tool_calls]
        same = self.model_dump(exclude={"text", "tool_calls", "usage"})
        return Reply(self.text or "", calls, usage=Usage(**self.usage.model_dump()), **same)


class _Step(_Strict):
    send: str | None = None
    session: str = "cli:direct"
    path: lab.Path | None = None
    hold: str | None = None
    release: str | None = None
    fail: str | None = None
    slow: str | None = None
    seconds: Seconds = 1
    crash: Literal[True] | None = None
    switch_model: str | None = None

    @model_validator(mode="after")
    def _has_one_action(self) -> Self:
        if len(self._actions()) != 1:
            raise ValueError("needs one of send, hold, release, fail, slow, crash, switch_model")
        return self

    def _actions(self) -> Json:
        return self.model_dump(exclude_none=True, exclude={"session", "path", "seconds"})

    def build(self) -> lab.Step:
        [(action, value)] = self._actions().items()
        steps: dict[str, lab.Step] = {
            "send": lab.Send(value, self.session, path=self.path),
            "hold": lab.Hold(value),
            "release": lab.Release(value),
            "fail": lab.Fail(value),
            "slow": lab.Slow(value, self.seconds),
            "crash": lab.Crash(),
            "switch_model": lab.SwitchModel(value),
        }
        return steps[action]


class _Settings(_Strict):
    streaming: bool = False
    max_iterations: Positive = Scenario.max_iterations
    max_tool_result_chars: Positive = Scenario.max_tool_result_chars
    compact_after_tokens: Positive = Scenario.compact_after_tokens
    tool_timeout_s: Seconds | None = None
    system_prompt: str = Scenario.system_prompt
    model_name: str = Scenario.model_name


class _File(_Strict):
    version: Literal[1] = 1
    name: str = ""
    description: str = ""
    path: lab.Path = "direct"
    settings: _Settings = _Settings()
    tools: list[_Tool] = []
    files: dict[str, str] = {}
    sessions: dict[str, list[Any]] = {}
    model: list[_Reply] = []
    steps: list[_Step]
    observed: Any = None

    def build(self) -> Scenario:
        return Scenario(
            steps=[step.build() for step in self.steps],
            model=[reply.build() for reply in self.model],
            tools=[tool.build() for tool in self.tools],
            sessions={self._key(name): lines for name, lines in self.sessions.items()},
            **self.model_dump(include={"name", "description", "path", "files"}),
            **self.settings.model_dump(),
        )

    def _key(self, file_name: str) -> str:
        """A file is named as nanobot would name it, so find the key that it stands for."""
        for line in self.sessions[file_name]:
            match line:
                case {"_type": "metadata", "key": str(key)}:
                    return key
        for step in self.steps:
            if re.sub(r'[<>:"/\\|?*]', "_", step.session) + ".jsonl" == file_name:
                return step.session
        raise ScenarioError(f"sessions.{file_name}: no metadata line or step gives its key")


def load_scenario(path: Path | str, *, needs_steps: bool = True) -> Scenario:
    path = Path(path)
    if path.stat().st_size > MAX_BYTES:
        raise ScenarioError(f"larger than the limit of {MAX_BYTES:,} bytes")
    try:
        data = json.loads(path.read_bytes())
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise ScenarioError(f"{place}: not valid JSON ({error.msg})") from None
    except UnicodeDecodeError:
        raise ScenarioError("not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise ScenarioError("nested too deeply") from None
    if isinstance(data, dict) and not needs_steps:
        data.setdefault("steps", [])
    return parse_scenario(data)


def parse_scenario(data: object) -> Scenario:
    try:
        return _File.model_validate(data).build()
    except ValidationError as errors:
        # A misspelt key also shows up as a missing one, and the spelling is the better clue.
        error = min(errors.errors(), key=lambda one: one["type"] != "extra_forbidden")
        place = "".join(f"[{at}]" if isinstance(at, int) else f".{at}" for at in error["loc"])
        plainer = {"extra_forbidden": "unknown key", "model_type": "should be a JSON object"}
        reason = plainer.get(error["type"], error["msg"].removeprefix("Value error, "))
        raise ScenarioError(f"{place.lstrip('.') or 'the top level'}: {reason}") from None
