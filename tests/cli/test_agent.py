import asyncio
import io
import json
import signal
import sys
from types import SimpleNamespace

import httpx
import pytest
from loguru import logger

from nanocore import log
from nanocore.cli.main import main
from nanocore.cli.runtime.setup import open_agent
from nanocore.providers import retry
from tests.providers.wire_server import BASE, KEY, URL, chunk, events, stream


@pytest.fixture
def agent(tmp_path, monkeypatch, capsys):
    """Runs the command. `exit` is 0, or the line that it leaves on stderr with status 1."""

    def run(*arguments, typed=""):
        command = ["nanocore", "agent", "--workspace", str(tmp_path / "w"), *arguments]
        monkeypatch.setattr(sys, "argv", command)
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(exit=ended.value.code, out=out, err=err)

    yield run
    logger.remove()  # --logs leaves a sink on this test's stderr.


@pytest.fixture
def real(agent, tmp_path, monkeypatch):
    monkeypatch.setattr(retry, "RETRY_DELAYS", (0.0,))
    config = {
        "agents": {"defaults": {"provider": "custom", "model": "m"}},
        "providers": {"custom": {"apiBase": BASE, "apiKey": KEY}},
    }
    (path := tmp_path / "config.json").write_text(json.dumps(config), encoding="utf-8")
    return lambda *arguments, **options: agent("--config", str(path), *arguments, **options)


def records(tmp_path, pattern):
    [path] = (tmp_path / "w").glob(pattern)
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def stored(tmp_path):
    return b"".join(path.read_bytes() for path in (tmp_path / "w").rglob("*.jsonl")).decode()


def test_a_second_run_recalls_the_marker_from_the_session(agent, tmp_path):
    session = ("--session", "learning:no-tool")
    first = agent(*session, "-m", "Do not use any tools. Reply with ZEBRA 7 only.")
    second = agent(*session, "-m", "What marker did the previous message ask you to return?")
    assert (first.exit, first.out, second.out) == (0, "ZEBRA 7\n", "ZEBRA 7\n")
    assert "fake" in first.err and first.err.count("\n") == 1
    kinds = [r.get("role") or r["_type"] for r in records(tmp_path, "sessions/*.jsonl")]
    assert kinds == ["metadata", "user", "assistant", "user", "assistant"]
    assert records(tmp_path, "logs/nanocore.jsonl")[-1]["event"] == "nanocore.runtime.stopped"


def test_entries_from_outside_the_agent_reach_the_log(tmp_path):
    with open_agent(tmp_path / "w", None, logs=False):
        log.log("mine")
    assert records(tmp_path, "logs/nanocore.jsonl")[-1]["event"] == "mine"


def test_logs_are_told_on_stderr(agent):
    result = agent("--logs", "-m", "Reply with A only.")
    assert result.out == "A\n"
    assert "Processing message from" in result.err and "Shutdown: flushed 1" in result.err


def test_a_chat_takes_lines_and_commands_until_exit(agent):
    result = agent(typed="Reply with A only.\n\n/model\nexit\nReply with B only.\n")
    assert (result.exit, result.out) == (0, "A\nThe model is fake.\n")


def test_a_blank_message_is_refused(agent):
    assert "blank" in agent("-m", " ").exit


def test_stdout_holds_only_the_reply_and_cannot_steer_the_terminal(real, respx_mock):
    call = {"id": "a", "function": {"name": "list_dir"}}
    respx_mock.post(URL).side_effect = [
        stream(events(chunk(reasoning="Look."), chunk("tool_calls", tool_calls=[call]))),
        stream(events(chunk(content="Empty\x1b[2J"))),
    ]
    result = real("-m", "Hi")
    assert (result.out, result.err) == ("Empty\\x1b[2J\n", "Look.\n[tool] list_dir {}\n")


@pytest.mark.parametrize(
    ("status", "code", "advice", "attempts"),
    [
        (401, None, "Check apiKey", 1),
        (402, None, "Add credit", 1),
        (404, None, "Check the model and apiBase", 1),
        (429, "insufficient_quota", "Add credit", 1),
        (429, None, "Wait a little", 2),
        (400, "context_length_exceeded", "Send a shorter message", 1),
        (503, None, "Try again later", 2),
        (None, None, "Check that the server is running", 2),
    ],
)
def test_a_failed_turn_exits_with_one_line_of_advice_and_no_key(
    real, respx_mock, tmp_path, status, code, advice, attempts
):
    route = respx_mock.post(URL)
    if status:
        route.respond(status, json={"error": {"message": f"No.\nKey: {KEY}", "code": code}})
    else:
        route.side_effect = httpx.ConnectError(f"refused {KEY}")
    result = real("--logs", "-m", "Hi")
    assert advice in result.exit and "\n" not in result.exit
    assert (result.out, route.call_count) == ("", attempts)
    assert KEY not in result.exit + result.err + stored(tmp_path)


async def press_ctrl_c(request):
    signal.raise_signal(signal.SIGINT)
    await asyncio.Event().wait()


@pytest.fixture
def ctrl_c_works():
    """A test run that was started in the background ignores the signal."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_a_chat_goes_on_after_ctrl_c_and_after_a_failure(real, respx_mock, ctrl_c_works):
    async def answer(request):
        question = json.loads(request.content)["messages"][-1]["content"]
        if question == "one":
            await press_ctrl_c(request)
        return stream(events(chunk(content="Hi"))) if question == "three" else httpx.Response(401)

    respx_mock.post(URL).side_effect = answer
    result = real(typed="one\ntwo\nthree\n")
    assert (result.exit, result.out) == (0, "Hi\n")
    assert result.err.startswith("Stopped.\nnanocore: The model request failed")


def test_ctrl_c_ends_one_turn_and_keeps_the_question(real, respx_mock, tmp_path, ctrl_c_works):
    respx_mock.post(URL).side_effect = press_ctrl_c
    assert real("-m", "Hi").exit == 130
    assert records(tmp_path, "sessions/*.jsonl")[-1]["content"] == "Hi"
    assert records(tmp_path, "logs/nanocore.jsonl")[-1]["event"] == "nanocore.runtime.stopped"


def test_a_config_without_a_provider_is_named_and_real_refuses_the_fake(agent, tmp_path):
    (path := tmp_path / "config.json").write_text("{}", encoding="utf-8")
    ask = ("-m", "Reply with OK only.")
    assert f"{path} names no provider" in agent("--config", str(path), *ask).err
    refused = agent("--real", "--config", str(path), *ask)
    assert f"{path} names no provider" in refused.exit and not refused.out
    assert "no --config" in agent("--real", *ask).exit


def test_a_path_that_cannot_be_used_is_named_in_plain_words(agent, tmp_path):
    (tmp_path / "w").touch()
    line = agent("-m", "Hello.").exit
    assert line.startswith(f"nanocore: {tmp_path / 'w'}") and "Errno" not in line
