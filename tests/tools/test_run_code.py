import asyncio
import sys

import pytest

from nanocore import log
from nanocore.security.secrets import keep_secret
from nanocore.tools.base import ToolError
from nanocore.tools.run_code import SHOWN_CHARS, RunCodeTool

WAIT_FOR_EVER = "import threading; threading.Event().wait()"


async def test_code_runs_in_the_workspace_and_is_logged(tmp_path):
    (tmp_path / "mine.py").write_text("word = 'é😀'", encoding="utf-8")
    code = "import mine, sys; print(mine.word); print('ü', file=sys.stderr)"
    with log.with_logger(view := log.ViewLogger()):
        assert await RunCodeTool(tmp_path).execute(code) == "é😀\nü\n"
    [entry] = view.entries
    assert entry.fields.pop("seconds") > 0
    assert entry.fields == {"code": code, "exit_code": 0, "output": "é😀\nü\n"}


async def test_the_environment_holds_no_key(tmp_path, monkeypatch):
    monkeypatch.setenv("ANY_NAME", "sk-never-registered")
    output = await RunCodeTool(tmp_path).execute("import os; print(os.getenv('ANY_NAME'))")
    assert output == "None\n"


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("1 / 0", "(?s)exit code 1.*ZeroDivisionError"),
        ("input()", "EOFError"),
        ("while True: print('x' * 1000)", "printed more than 1,000,000 bytes"),
    ],
)
async def test_a_failure_is_told_briefly(tmp_path, code, words):
    with pytest.raises(ToolError, match=words) as caught:
        await RunCodeTool(tmp_path).execute(code)
    assert len(str(caught.value)) < SHOWN_CHARS + 200


async def test_code_is_stopped_at_its_time_limit(tmp_path):
    with pytest.raises(ToolError, match=r"stopped after 0\.05 seconds"):
        await RunCodeTool(tmp_path, timeout_s=0.05).execute(WAIT_FOR_EVER)


async def test_long_output_keeps_both_ends_and_no_half_of_a_key(tmp_path):
    keep_secret(key := "sk-run-code-0123456789")
    code = f"print('a' * {SHOWN_CHARS // 2 - 10} + {key!r} + 'b' * 20_000 + 'end')"
    output = await RunCodeTool(tmp_path).execute(code)
    assert output.startswith("aaa") and output.endswith("end\n")
    assert key[:10] not in output


@pytest.mark.parametrize("ending", ["cancelled", "finished"])
async def test_children_end_with_the_code(tmp_path, ending):
    if ending == "finished" and sys.platform == "win32":
        pytest.skip("Windows cannot find the children of a process that has ended")
    connections = asyncio.Queue()
    server = await asyncio.start_server(lambda *ends: connections.put_nowait(ends), "127.0.0.1", 0)
    address = server.sockets[0].getsockname()
    child = f"import socket; s = socket.create_connection({address}); print(flush=True); s.recv(1)"
    code = (
        "import subprocess, sys\n"
        f"subprocess.Popen([sys.executable, '-c', {child!r}], stdout=-1).stdout.readline()\n"
        f"{WAIT_FOR_EVER if ending == 'cancelled' else ''}"
    )
    async with server, asyncio.timeout(20):
        task = asyncio.create_task(RunCodeTool(tmp_path).execute(code))
        reader, writer = await connections.get()
        if ending == "cancelled":
            task.cancel()
        await asyncio.wait([task])
        try:
            assert await reader.read() == b""  # Only the child's death closes its socket.
        except ConnectionResetError:
            assert sys.platform == "win32"
        finally:
            writer.close()
    assert task.cancelled() == (ending == "cancelled")
