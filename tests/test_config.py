import json
import subprocess
import sys

import pytest

from nanocore.config import Config, ConfigError, Endpoint, load_config
from nanocore.messages import UserMessage
from nanocore.providers.base import LLMRequest
from nanocore.security.secrets import redact

KEY = "sk-config-0123456789"
BASE = "http://127.0.0.1:1/v1"


def custom(provider=None, **defaults):
    return {
        "agents": {"defaults": {"provider": "custom", "model": "m"} | defaults},
        "providers": {"custom": {"apiBase": BASE, "apiKey": KEY} | (provider or {})},
    }


@pytest.fixture
def load(tmp_path, monkeypatch):
    for name in ("CUSTOM_API_KEY", "DEEPSEEK_API_KEY", "UNSET"):
        monkeypatch.delenv(name, raising=False)

    def load(content):
        path = tmp_path / "config.json"
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return load_config(path)

    return load


async def test_without_a_config_the_fake_answers_and_keeps_nothing():
    config = load_config(None)
    provider = config.make_provider()
    response = await provider.chat(LLMRequest("fake", (UserMessage("Reply with A only."),)))
    assert (config.is_fake, config.model, response.content) == (True, "fake", "A")
    assert provider.requests == []


def test_the_fake_does_not_load_httpx():
    code = "import sys, nanocore.config as c; c.Config().make_provider(); print(*sys.modules)"
    assert "httpx" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()


def test_a_fresh_nanobot_config_means_the_fake_and_no_code(load, tmp_path):
    config = load(
        {
            "agents": {"defaults": {"model": "a/b", "provider": "auto", "modelPreset": None}},
            "providers": {"openai": {"apiKey": None, "apiBase": None, "apiType": "auto"}},
            "tools": {"exec": {"enable": True}},
            "channels": {"sendProgress": True},
        }
    )
    assert config == Config()
    assert config.make_tools(tmp_path) == []


def test_camel_case_and_snake_case_are_the_same(load):
    camel = custom(maxToolIterations=3, maxToolResultChars=4, contextWindowTokens=5)
    snake = custom(max_tool_iterations=3, max_tool_result_chars=4, context_window_tokens=5)
    snake["providers"] = {"Custom": {"api_base": BASE, "api_key": f" {KEY}\n"}}
    assert load(camel) == load(snake) == Config("m", Endpoint(BASE, KEY), 3, 4, 5)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_the_same(load, encoding):
    text = json.dumps(custom(), indent=2).replace("\n", "\r\n")
    assert load(text.encode(encoding)) == load(custom())


@pytest.mark.parametrize(("written", "name"), [("${MINE}", "MINE"), (None, "CUSTOM_API_KEY")])
def test_a_key_from_the_environment_is_a_secret(load, monkeypatch, written, name):
    monkeypatch.setenv(name, key := f"sk-from-{name}")
    config = load(custom({"apiKey": written}))
    assert config.endpoint.api_key == key
    assert redact(key) == "[redacted]"
    assert key not in repr(config)


def test_auto_picks_the_provider_that_is_filled_in_or_that_begins_the_model(load):
    file = custom(model="deepseek-flash")
    file["agents"]["defaults"]["provider"] = "auto"
    assert load(file).endpoint.api_base == BASE
    file["providers"]["deepseek"] = {"apiKey": KEY}
    assert load(file).endpoint.api_base == "https://api.deepseek.com"
    file["agents"]["defaults"]["model"] = "m"
    with pytest.raises(ConfigError, match="one of custom, deepseek"):
        load(file)


def test_a_preset_overrides_the_defaults(load):
    file = custom(modelPreset="big") | {"modelPresets": {"big": {"model": "n"}}}
    assert load(file).model == "n"


def test_run_code_is_there_when_enabled(load, tmp_path):
    tools = load({"tools": {"runCode": {"enable": True}}}).make_tools(tmp_path)
    assert [tool.name for tool in tools] == ["run_code"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (f'{{\n"apiKey": "{KEY}" x}}'.encode(), "line 2, column 34: not valid JSON"),
        (b'{"a": "\xe9"}', "not UTF-8"),
        (b"[" * 500_000, "nested too deeply"),
        (b" " * 1_000_001, "larger than"),
        ([KEY], "the top level: Input should be an object"),
        ({"providers": {"custom": KEY}}, "providers.custom: Input should be an object"),
        (custom({"apiKey": [KEY]}), "providers.custom.apiKey"),
        (custom({"apiKey": f"{KEY}\nmore"}), "providers.custom.apiKey"),
        (custom({"apiKey": "${UNSET}"}), "apiKey: the environment variable 'UNSET' is not set"),
        (custom({"apiBase": KEY}), "providers.custom.apiBase"),
        (custom({"apiBase": None}), "providers.custom.apiBase"),
        (custom({"apiBase": "http://127.0.0.1:99999"}), "providers.custom.apiBase"),
        (custom(model=""), "agents.defaults.model"),
        (custom(modelPreset="big"), "agents.defaults.modelPreset"),
        (custom(maxToolIterations=0), "agents.defaults.maxToolIterations"),
        ({"agents": {"defaults": {"provider": KEY}}}, "agents.defaults.provider"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_error_is_one_line_with_the_place_and_without_the_key(load, content, words):
    with pytest.raises(ConfigError, match=rf"config\.json: .*{words}") as caught:
        load(content)
    assert KEY not in str(caught.value)
    assert "\n" not in str(caught.value)


def test_a_missing_file_is_an_error_and_not_the_fake(tmp_path):
    with pytest.raises(ConfigError, match=r"absent\.json"):
        load_config(tmp_path / "absent.json")
