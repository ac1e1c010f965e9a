import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest

from nanocore.cli.runtime.setup import FAKE_NOTICE
from tests.channels.parts import PATIENCE_S, joined, read_until, say


@contextmanager
def started(folder, *options):
    home = dict.fromkeys(("HOME", "XDG_CONFIG_HOME", "APPDATA"), str(folder / "home"))
    command = [sys.executable, "-m", "nanocore", "gateway", "--workspace", str(folder / "work")]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen([*command, *options], env=os.environ | home, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def address(process):
    line = process.stdout.readline()
    return re.search(r"http://127\.0\.0\.1:(\d+)/#token=(\S+)", line).groups()


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
async def test_a_signal_ends_it_cleanly_and_the_token_outlasts_it_unlogged(tmp_path):
    port, tokens = "0", set()
    for stop in (signal.SIGINT, signal.SIGTERM):
        with started(tmp_path, "--port", port, "--logs") as process:
            port, token = address(process)
            tokens.add(token)
            async with joined(port, token=token) as client:
                await client.send(say(f"My token is {token}"))
                assert (await read_until(client, "idle"))[-3]["failed"] is False
            process.send_signal(stop)
            _, narrative = process.communicate(timeout=PATIENCE_S)
        assert process.returncode == 0
        assert "Listening on" in narrative
        assert "Shutdown: flushed 1 session(s)" in narrative
        stored = [path.read_text("utf-8") for path in (tmp_path / "work").rglob("*.jsonl")]
        assert stored
        assert token not in "".join([narrative, *stored])
    assert len(tokens) == 1
    assert next(tmp_path.rglob("gateway-token")).stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("token", "complaint"), [("long-enough", "is in use"), ("short", "--token must be 8 to")]
)
def test_a_busy_port_or_a_weak_token_is_one_clear_line(tmp_path, token, complaint):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        with started(tmp_path, "--port", port, "--token", token, "--no-logs") as process:
            output, errors = process.communicate(timeout=PATIENCE_S)
    (line,) = errors.replace(f"{FAKE_NOTICE}\n", "").splitlines()
    assert (process.returncode, output) == (1, "")
    assert complaint in line
