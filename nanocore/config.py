"""The config file. It has nanobot's shape, so one file serves both programs."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, HttpUrl, PositiveInt, TypeAdapter, ValidationError
from pydantic.alias_generators import to_camel

from nanocore.errors import NanocoreError
from nanocore.jsonl import read_json
from nanocore.providers.base import LLMProvider
from nanocore.providers.fake import FakeProvider
from nanocore.providers.rules import answer_by_rules
from nanocore.security.secrets import keep_secret
from nanocore.tools.base import Tool
from nanocore.tools.run_code import RunCodeTool

MAX_CONFIG_BYTES = 1_000_000

# Any other provider needs an `apiBase`.
API_BASES = {
    "deepseek": "https://api.deepseek.com",
    "gemini": "https://generativelanguage.googleapis.com/v1beta/openai",
    "groq": "https://api.groq.com/openai/v1",
    "mistral": "https://api.mistral.ai/v1",
    "ollama": "http://localhost:11434/v1",
    "openai": "https://api.openai.com/v1",
    "openrouter": "https://openrouter.ai/api/v1",
}


class ConfigError(NanocoreError):
    """Names the place in the file and never the value there, which could be a key."""


@dataclass(frozen=True)
class Endpoint:
    api_base: str
    api_key: str = field(default="", repr=False)
    extra_body: dict[str, Any] = field(default_factory=dict)
    name: str = field(default="", compare=False)


@dataclass(frozen=True)
class Config:
    """What a config file comes to. With no endpoint, the fake answers."""

    model: str = "fake"
    endpoint: Endpoint | None = None
    max_iterations: int = 200
    max_tool_result_chars: int = 16_000
    context_window_tokens: int = 128_000
    run_code_timeout_s: float | None = None  # None leaves the tool out.
    mcp_servers: dict[str, Any] = field(default_factory=dict, repr=False, hash=False)  # As written.

    @property
    def is_fake(self) -> bool:
        return self.endpoint is None

    def make_provider(self) -> LLMProvider:
        if self.endpoint is None:
            return FakeProvider(answer_by_rules, keep_requests=False)
        # Imported here, so that a run with the fake does not wait for httpx to load.
        from nanocore.providers.openai_compatible import OpenAICompatibleProvider

        return OpenAICompatibleProvider(**vars(self.endpoint))

    def make_tools(self, workspace: Path) -> list[Tool]:
        """The tools that are off unless the config turns them on."""
        timeout_s = self.run_code_timeout_s
        return [RunCodeTool(workspace, timeout_s)] if timeout_s else []


def load_config(path: Path | None) -> Config:
    """Read a config file, or raise ConfigError. With no path, every default applies."""
    if path is None:
        return Config()
    try:
        data = read_json(path.expanduser(), MAX_CONFIG_BYTES, ConfigError)
        return _resolve(_File.model_validate(data))
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except ValidationError as error:
        raise ConfigError(f"{path}: {first_fault(error)}") from None
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None


def first_fault(error: ValidationError, *within: str) -> str:
    """Where in the file it is, and what is wrong. The value is left out, as it may be a key."""
    fault = error.errors()[0]
    place = ".".join(map(str, (*within, *fault["loc"]))) or "the top level"
    reason = "Input should be an object" if fault["type"] == "model_type" else fault["msg"]
    return f"{place}: {reason}"


# The parts of the file that nanocore reads


class Section(BaseModel, alias_generator=to_camel, populate_by_name=True, protected_namespaces=()):
    """An object of the file. A key may be written as `apiKey` or as `api_key`."""


class _Preset(Section):
    provider: str = "auto"
    model: str = ""
    context_window_tokens: PositiveInt = Config.context_window_tokens


class _Defaults(_Preset):
    model_preset: str | None = None
    max_tool_iterations: PositiveInt = Config.max_iterations
    max_tool_result_chars: PositiveInt = Config.max_tool_result_chars


class _Agents(Section):
    defaults: _Defaults = _Defaults()


class _Provider(Section):
    api_base: str | None = None
    api_key: str | None = Field(default=None, repr=False)
    extra_body: dict[str, Any] | None = None


class _RunCode(Section):
    enable: bool = False
    timeout: float = Field(default=30, gt=0, lt=120)  # The runner gives up on any tool at 120.


class _Tools(Section):
    mcp_servers: dict[str, Any] = {}
    run_code: _RunCode = _RunCode()


class _File(Section):
    agents: _Agents = _Agents()
    model_presets: dict[str, _Preset] = {}
    providers: dict[str, _Provider] = {}
    tools: _Tools = _Tools()


# From the file to a Config


def _resolve(file: _File) -> Config:
    defaults, run_code = file.agents.defaults, file.tools.run_code
    presets = {"default": defaults, **file.model_presets}
    preset = presets.get(defaults.model_preset or "default")
    if preset is None:
        raise ConfigError("agents.defaults.modelPreset: no such entry in modelPresets")
    model = expand(preset.model, "agents.defaults.model")
    providers = {_fold(name): provider for name, provider in file.providers.items()}
    name = _choose(_fold(preset.provider), model, providers)
    if name and not model:
        raise ConfigError("agents.defaults.model: name the model to ask for")
    return Config(
        model if name else Config.model,
        _endpoint(name, providers.get(name, _Provider())) if name else None,
        defaults.max_tool_iterations,
        defaults.max_tool_result_chars,
        preset.context_window_tokens,
        run_code.timeout if run_code.enable else None,
        file.tools.mcp_servers,
    )


def _choose(name: str, model: str, providers: dict[str, _Provider]) -> str | None:
    """The provider to use. "auto" picks among those that the file gives a key or an address."""
    if name not in ("auto", ""):
        if name not in providers and name not in API_BASES:
            raise ConfigError("agents.defaults.provider: no such entry in providers")
        return name
    filled = [name for name, entry in providers.items() if entry.api_key or entry.api_base]
    likely = [name for name in filled if _fold(model).startswith(name)] or filled
    if len(likely) > 1:
        raise ConfigError(f"agents.defaults.provider: set it to one of {', '.join(likely)}")
    return likely[0] if likely else None


def _endpoint(name: str, provider: _Provider) -> Endpoint:
    place = f"providers.{name}"
    key = expand(provider.api_key or "", f"{place}.apiKey")
    key = key or os.environ.get(f"{name.upper()}_API_KEY", "").strip()
    keep_secret(key)
    if not re.fullmatch(r"[!-~]*", key):
        raise ConfigError(f"{place}.apiKey: a key has no spaces and only ASCII; copy it again")
    base = expand(provider.api_base or API_BASES.get(name, ""), f"{place}.apiBase")
    try:
        TypeAdapter(HttpUrl).validate_python(base, strict=True)
    except ValidationError:
        raise ConfigError(f"{place}.apiBase: give a URL such as http://127.0.0.1:8080/v1") from None
    return Endpoint(base, key, provider.extra_body or {}, name)


def expand(text: str, place: str) -> str:
    """Replace each `${NAME}` with that environment variable."""
    try:
        return re.sub(r"\$\{(\w+)\}", lambda found: os.environ[found[1]], text).strip()
    except KeyError as unset:
        raise ConfigError(f"{place}: the environment variable {unset} is not set") from None


def _fold(name: str) -> str:
    """`lmStudio`, `lm_studio` and `LM-Studio` are one provider."""
    return re.sub(r"[-_\s]", "", name).lower()
