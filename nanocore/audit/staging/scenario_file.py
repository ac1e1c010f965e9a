"""Reads a scenario from JSON, and reports a mistake with its place."""

import json
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_type_hints

from pydantic import AfterValidator, ConfigDict, Field, TypeAdapter, ValidationError, create_model

from nanocore import jsonl
from nanocore.audit.staging import scenario as lab
from nanocore.audit.staging.scenario import Scenario, ScenarioError, ScriptedTool, ToolRun
from nanocore.messages import Json, ToolCall
from nanocore.providers.base import Usage
from nanocore.providers.fake import Reply

T = TypeVar("T")

PLAINER = dict.fromkeys(["extra_forbidden", "unexpected_keyword_argument"], "unknown key")
PLAINER |= dict.fromkeys(["model_type", "dataclass_type"], "should be a JSON object")
PLAINER |= {"tuple_type": "should be a list"}
MAX_BYTES = 20_000_000
MAX_SECONDS = 3600

Seconds = Annotated[float, Field(ge=0, le=MAX_SECONDS)]
Positive = Annotated[int, Field(ge=1)]
REQUIRED_TEXT = (str, ...)


def _object(build: Callable[..., object], like: type = object, /, **types: Any) -> Any:
    """The type of a JSON object whose keys are passed to `build`, which has their defaults.

    Its keys are the fields of the dataclass `like`, changed by `types`. None leaves a field out.
    """
    types = get_type_hints(like) | {"_": None} | types
    fields: Any = {key: t if isinstance(t, tuple) else (t, None) for key, t in types.items() if t}
    model = create_model("Object", __config__=ConfigDict(extra="forbid", strict=True), **fields)
    built = AfterValidator(lambda read: build(**{k: vars(read)[k] for k in read.model_fields_set}))
    return Annotated[model, built]


def _tool(name: str, **given: Any) -> ScriptedTool | str:
    if not given:
        return name  # One of the runtime's own tools.
    return ScriptedTool(name, given.pop("result", None) or "", **given)


def _call(id: str, name: str, **given: Any) -> ToolCall:
    arguments = given.get("arguments", {})  # Models do send other things than an object.
    return ToolCall(
        id, name, arguments if isinstance(arguments, dict | str) else json.dumps(arguments)
    )


def _step(
    session: str = "cli:direct", path: lab.Path | None = None, seconds: float = 1, **actions: Any
) -> lab.Step:
    steps: dict[str, Callable[[Any], lab.Step]] = {
        "send": partial(lab.Send, session=session, path=path),
        "hold": lab.Hold,
        "release": lab.Release,
        "fail": lab.Fail,
        "slow": partial(lab.Slow, seconds=seconds),
        "crash": lambda _: lab.Crash(),
        "switch_model": lab.SwitchModel,
    }
    chosen = [steps[action](value) for action, value in actions.items() if value is not None]
    if len(chosen) != 1:
        raise ValueError(f"needs one of {', '.join(steps)}")
    return chosen[0]


_Run: Any = _object(
    partial(ToolRun, arguments={}),
    ToolRun,
    raises=Annotated[str, Field(pattern=r"^\w*$")],
    seconds=Seconds,
)
_Tool: Any = _object(
    _tool,
    ScriptedTool,
    name=REQUIRED_TEXT,
    result=str | None,
    error=Annotated[str | None, Field(alias="raise")],
    seconds=Seconds,
    runs=list[_Run],
)
_Call: Any = _object(_call, id=REQUIRED_TEXT, name=REQUIRED_TEXT, arguments=Any)
# The total is always worked out from the first two.
_Usage: Any = _object(
    lambda total_tokens=0, **given: Usage(**given), Usage, estimated_tokens=None, total_tokens=int
)
_Reply: Any = _object(
    lambda text="", **given: Reply(text or "", **given),
    Reply,
    text=str | None,
    tool_calls=list[_Call],
    deltas=list[str],
    usage=_Usage,
    retry_after=Seconds | None,
    seconds=Seconds,
)
_Step: Any = _object(
    _step,
    **dict.fromkeys(["send", "hold", "release", "fail", "slow", "switch_model"], str | None),
    crash=Literal[True] | None,
    session=str,
    path=lab.Path | None,
    seconds=Seconds,
)
_Settings: Any = _object(
    dict,
    streaming=bool,
    **dict.fromkeys(["max_iterations", "max_tool_result_chars", "compact_after_tokens"], Positive),
    tool_timeout_s=Seconds | None,
    system_prompt=str,
    model_name=str,
)
_File: Any = _object(
    dict,
    version=Literal[1],
    name=str,
    description=str,
    path=lab.Path,
    settings=_Settings,
    tools=list[_Tool],
    files=dict[str, str],
    sessions=dict[str, list[Any]],
    model=list[_Reply],
    steps=(list[_Step], ...),
    observed=Any,
)
_FILE = TypeAdapter[Json](_File)


def _key(file_name: str, lines: list[Any], steps: list[Json]) -> str:
    """A file is named as nanobot would name it, so find the key that it stands for."""
    for line in lines:
        match line:
            case {"_type": "metadata", "key": str(key)}:
                return key
    for session in (step.get("session", "cli:direct") for step in steps):
        if re.sub(r'[<>:"/\\|?*]', "_", session) + ".jsonl" == file_name:
            return str(session)
    raise ScenarioError(f"sessions.{file_name}: no metadata line or step gives its key")


def load_scenario(path: Path | str, *, needs_steps: bool = True) -> Scenario:
    data = read_json(Path(path))
    if isinstance(data, dict) and not needs_steps:
        data.setdefault("steps", [])
    return parse_scenario(data)


def read_json(path: Path) -> Any:
    return jsonl.read_json(path, MAX_BYTES, ScenarioError)


def validated(adapter: TypeAdapter[T], data: object) -> T:
    try:
        return adapter.validate_python(data)
    except ValidationError as errors:
        # A misspelt key also shows up as a missing one, and the spelling is the better clue.
        error = min(errors.errors(), key=lambda one: PLAINER.get(one["type"]) != "unknown key")
        place = "".join(f"[{at}]" if isinstance(at, int) else f".{at}" for at in error["loc"])
        reason = PLAINER.get(error["type"], error["msg"].removeprefix("Value error, "))
        raise ScenarioError(f"{place.lstrip('.') or 'the top level'}: {reason}") from None


def parse_scenario(data: Any) -> Scenario:
    read = validated(_FILE, data)
    stored = read.get("sessions", {}).items()
    read["sessions"] = {_key(name, lines, data["steps"]): lines for name, lines in stored}
    read |= read.pop("settings", {})
    return Scenario(**{key: read[key] for key in read.keys() - {"version", "observed"}})
