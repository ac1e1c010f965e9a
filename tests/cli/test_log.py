import json
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from typer.testing import CliRunner

from nanocore.cli.runtime.log import app
from nanocore.errors import NanocoreError
from tests.workbook.logs.samples import append, chat, line

A, B = "nanocore.session.key=a", "nanocore.session.key=b"


@pytest.fixture
def path(tmp_path):
    lines = [line("app.usage", A, n=900), line("app.usage", B, n=5), line("app.usage", A, n=100)]
    (tmp_path / "log.jsonl").write_bytes(b"".join(lines))
    return tmp_path / "log.jsonl"


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def start(*arguments):
    command = [sys.executable, "-m", "nanocore", "log", *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def test_an_entry_is_one_line_whatever_its_text(path):
    append(path, line("odd\n", "job=\x1b[2J", "step=2", text="[red]\x9b\n" + "x" * 200))
    assert run(path, "--scope", "job").stdout == (
        f'1970-01-02T00:00:00.500Z [\\x1b[2J > 2] odd\\n text="[red]\\x9b\\n{"x" * 111}...\n'
    )


def test_json_output_is_itself_a_log(path):
    assert run(path, "-e", "*.usage", "-s", "session=b", "--json").stdout == (
        line("app.usage", B, n=5).decode()
    )


def test_sums_are_a_table_or_json_over_all_the_files(path):
    assert run(path, "--sum", "n", "--by", "session").stdout.splitlines() == [
        "session     n",
        "a        1000",
        "b           5",
        "total    1005",
    ]
    both = run(path, path, "--sum", "n", "--json").stdout
    assert json.loads(both) == {"group": None, "sums": {"n": 2010}}


async def test_a_transcript_has_a_heading_for_each_change_of_conversation(tmp_path):
    turns = [("a", "Reply with 1\n2 only."), ("b", "Read x"), ("a", "/new"), ("a", "/stop")]
    path = await chat(tmp_path, *turns)
    lines = run(path, "--transcript").stdout.splitlines()
    assert lines[:9] == [
        "== a ==",
        "user:      Reply with 1",
        "           2 only.",
        "assistant: 1",
        "           2",
        "",
        "== b ==",
        "user:      Read x",
        'assistant: [call_2] read_file({"path": "x"})',
    ]
    assert lines[-3:-1] == ["== a, conversation 2 ==", "user:      /stop"]
    first = run(path, "--transcript", "--json", "-s", "session=b").stdout.splitlines()[0]
    assert json.loads(first) == {
        "session": "b",
        "conversation": 1,
        "role": "user",
        "content": "Read x",
    }


def test_what_was_skipped_or_not_found_is_said_on_stderr(path):
    append(path, b"torn\n" + line("app.usage", n="7"))
    result = run(path, "--sum", "n")
    assert (result.exit_code, result.stdout.split()) == (0, ["n", "total", "1005"])
    assert result.stderr.splitlines() == [
        "nanocore: Left out 1 value(s) of n that are not numbers.",
        f"nanocore: Skipped 1 damaged line(s) of {path} (line 4: not valid JSON).",
    ]
    assert "Found no entry with a number in m." in run(path, "--sum", "m").stderr


@pytest.mark.parametrize(
    "flags", ["--by turn", "--sum n --serve", "--transcript -e x", "--serve --json", "--port 9000"]
)
def test_flags_that_do_not_go_together_are_refused(path, flags):
    with pytest.raises(NanocoreError, match=flags.split()[0]):
        run(path, *flags.split())


def test_a_reader_that_leaves_early_ends_the_command_quietly(path):
    append(path, line("app.filler") * 20_000)
    with start(path) as process:
        assert b"app.usage" in process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_serve_prints_an_address_that_gives_the_filtered_log(path):
    with start(path, "--serve", "--no-open", "-s", "session=b") as process:
        try:
            url = urlsplit(process.stdout.readline().decode().strip())
            with closing(HTTPConnection(url.netloc)) as connection:
                connection.request("GET", f"{url.path}entries")
                entries = json.load(connection.getresponse())["entries"]
        finally:
            process.terminate()
    assert url.hostname == "127.0.0.1"
    assert [entry["fields"] for entry in entries] == [{"n": 5}]
