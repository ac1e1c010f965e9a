"""`nanocore audit`, as it is typed."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from nanocore.record.file import load

FLAWED = Path(__file__).parents[1] / "audit/agents/flawed.py"
NANOCORE = [sys.executable, "-m", "nanocore"]


def audit(*words):
    return subprocess.run([*NANOCORE, "audit", *words], capture_output=True, encoding="utf-8")


def test_nanocore_finds_the_model_and_the_tools_in_the_config():
    options = [
        "--config",
        "{config}",
        "--workspace",
        "{workspace}",
        "--session",
        "{session}",
        "-m",
        "{message}",
    ]
    done = audit("--json", "--only", "tool_round", "--", *NANOCORE, "agent", *options)
    [rule] = json.loads(done.stdout)["rules"]
    assert (done.returncode, rule["id"], rule["verdict"]) == (0, "tool_round", "holds")
    assert "[1/1] tool_round: holds" in done.stderr


def test_a_broken_rule_is_shown_and_what_the_agent_wrote_stays_text(tmp_path):
    code = f"print('<script>\\x1b[2J[bold]'); exec(open({str(FLAWED)!r}).read())"
    agent = [sys.executable, "-c", code, "cut_stream", "{workspace}", "{session}", "{message}"]
    page, options = tmp_path / "page.html", ["--only", "cut_stream", "--seed", "7"]
    done = audit(*options, "--html", page, "--records", tmp_path, "--", *agent)
    assert done.returncode == 1
    for shown in done.stdout, page.read_text("utf-8"):
        for words in "▲", "Change", "acts on half an answer", "08_real", "\\x1b[2J[bold]":
            assert words in shown
        assert "\x1b" not in shown
    assert "<script>" not in page.read_text("utf-8")
    assert load(tmp_path / "cut_stream.jsonl").name == "cut_stream"
    if sys.platform != "win32":
        repeat = done.stdout.partition("Repeat: ")[2].partition("\n")[0]
        assert shlex.split(repeat) == ["nanocore", "audit", *options, "--", *agent]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--only", "histroy", "--", sys.executable, "{message}"], "no rule 'histroy'"),
        (["--json", "--", "no-such-agent", "{message}"], "no such program"),
    ],
)
def test_an_error_is_one_line_with_no_verdicts_and_an_exit_of_its_own(words, message):
    done = audit(*words)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert message in done.stderr
