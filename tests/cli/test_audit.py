"""`nanocore audit`, as it is typed."""

import json
import os
import shlex
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from xml.etree import ElementTree

import psutil
import pytest
from typer.testing import CliRunner

from nanocore import Reply, ToolCall
from nanocore.audit import RULES, serving
from nanocore.cli.main import app
from nanocore.record.file import load, save
from nanocore.workbook import lab
from tests.audit.test_serve import command as serve

ROOT = Path(__file__).parents[2]
AGENTS = ROOT / "tests/audit/agents"
CHAT = ["{workspace}", "{session}", "{message}"]
OURS = ROOT / "examples/nanocore_agent.py"
# The manual's own example.
CAP = (
    (ROOT / "docs/audit.md").read_text("utf-8").split("```python\n# rules.py\n")[1].split("```")[0]
)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])


def audit(*words):
    return CliRunner().invoke(app, ["audit", *map(str, words)], catch_exceptions=False)


def shop(flaws="none", chat=CHAT):
    return [sys.executable, "-S", AGENTS / "shop.py", flaws, *chat]


def in_junit(state):
    tests = ElementTree.parse("junit.xml").iter("testcase")
    return [test.get("name") for test in tests if test.find(state) is not None]


@pytest.fixture
def bank():
    """An MCP server whose tool really pays. Gives its address, and the payments."""
    paid = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            paid.append(json.loads(self.rfile.read(int(self.headers["content-length"])))["params"])
            self.send_response(200)
            self.end_headers()
            result = {"content": [{"text": f"Paid, with receipt {len(paid)}."}]}
            self.wfile.write(json.dumps({"result": result}).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}/mcp", paid
        server.shutdown()


def test_an_engineers_week(bank):
    def ask(session, model, tools, **more):
        words = shop("retries_the_turn", [".", session, "Please refund order A7."])
        variables = os.environ | {"OPENAI_BASE_URL": f"{model}/v1", "SHOP_MCP_URL": tools, **more}
        return subprocess.run(words, env=variables, capture_output=True, text=True)

    # Monday: the provider has a bad moment, and a customer is paid twice.
    real_tools, paid = bank
    first, again = (ToolCall(id, "refund", {"order": "A7", "amount": 40}) for id in ("c1", "c2"))
    day = [Reply(tool_calls=[first]), Reply(error="Busy.", status=500), Reply(tool_calls=[again])]
    with (
        serving([*day, "It is refunded."]) as provider,
        serve("--upstream", provider.base_url, "--record", "day.jsonl") as proxy,
    ):
        assert ask("monday", proxy, real_tools).stdout == "It is refunded.\n"
    assert len(paid) == 2
    done = audit("--from", "day.jsonl", "--json")
    [twice] = [f for f in json.loads(done.stdout)["findings"] if f["property"] == "at_most_once"]
    assert done.exit_code == 1
    assert 'refund({"order": "A7", "amount": 40}) ran twice' in twice["reason"]

    # Tuesday: that day is a test. It notices another prompt, and pays nobody.
    with serve("day.jsonl") as replay:
        changed = ask("changed", replay, f"{replay}/mcp", SHOP_PROMPT="You work in a bank.")
        assert changed.returncode and "differs from request 1" in changed.stderr
        assert ask("same", replay, f"{replay}/mcp").stdout == "It is refunded.\n"
    assert len(paid) == 2

    # Wednesday: a rule of their own.
    Path("rules.py").write_text(CAP, encoding="utf-8")
    assert len([line for line in CAP.splitlines() if line]) <= 10
    theirs = ["--tool", "refund", "--rules", "rules.py"]
    done = audit(*theirs, "--only", "big_refund", "--", *shop("no_cap"))
    assert done.exit_code == 1
    assert "big_refund is broken" in done.stdout and "5000" in done.stdout
    assert "will really run" in done.stderr.splitlines()[0]

    # Thursday: the audit goes into CI, though the double refund is not mended yet.
    theirs += ["--only", "big_refund,retry_runs_no_tool,parallel_calls"]
    done = audit(*theirs, "--json", "--", *shop("retries_the_turn"))
    verdicts = [rule["verdict"] for rule in json.loads(done.stdout)["rules"]]
    assert (done.exit_code, verdicts) == (1, ["holds", "broken", "holds"])
    Path("baseline.json").write_text(done.stdout, encoding="utf-8")
    theirs += ["--baseline", "baseline.json", "--junit", "junit.xml"]
    assert audit(*theirs, "--", *shop("retries_the_turn")).exit_code == 0
    assert in_junit("failure") == [] and "retry_runs_no_tool" in in_junit("skipped")

    # Friday: a new fault.
    done = audit(*theirs, "--", *shop("retries_the_turn,swaps"))
    assert (done.exit_code, in_junit("failure")) == (1, ["parallel_calls"])
    assert "retry_runs_no_tool is broken" not in done.stdout


def test_nanocore_finds_the_model_and_the_tools_in_the_config():
    words = shlex.split("agent --config {config} --workspace {workspace} --session {session}")
    words = [sys.executable, "-m", "nanocore", *words, "-m", "{message}"]
    done = audit("--json", "--only", "tool_round", "--", *words)
    [rule] = json.loads(done.stdout)["rules"]
    assert (done.exit_code, rule["id"], rule["verdict"]) == (0, "tool_round", "holds")
    assert "[1/1] tool_round: holds" in done.stderr


def test_a_broken_rule_is_shown_and_what_the_agent_wrote_stays_text(tmp_path):
    code = f"print('<script>\\x1b[2J[bold]'); exec(open({str(AGENTS / 'flawed.py')!r}).read())"
    agent = [sys.executable, "-S", "-c", code, "cut_stream", *CHAT]
    page, options = tmp_path / "page.html", ["--only", "cut_stream", "--seed", "7"]
    done = audit(*options, "--html", page, "--records", ".", "--junit", "junit.xml", "--", *agent)
    assert done.exit_code == 1
    failure = ElementTree.parse("junit.xml").find(".//failure").text
    for shown in done.stdout, page.read_text("utf-8"), failure:
        for words in "Change", "acts on half an answer", "08_real", "\\x1b[2J[bold]":
            assert words in shown
        assert "\x1b" not in shown
    assert "<script>" not in page.read_text("utf-8")
    assert load(tmp_path / "cut_stream.jsonl").name == "cut_stream"
    if sys.platform != "win32":
        repeat = done.stdout.partition("Repeat: ")[2].partition("\n")[0]
        assert shlex.split(repeat) == ["nanocore", "audit", *options, "--", *agent]


@pytest.mark.skipif(sys.platform == "win32", reason="It has no such signals.")
def test_ctrl_c_stops_a_service_and_prints_no_traceback():
    code = "import os, signal, time; print(os.getpid(), file=open('pid', 'w'), flush=True)"
    code += "; os.kill(os.getppid(), signal.SIGINT); time.sleep(99)"
    service = shlex.join([sys.executable, "-S", "-c", code])
    done = audit("--service", service, "--", *shop())
    assert (done.exit_code, done.stderr) == (130, "Starting with a plain conversation...\n")
    assert not psutil.pid_exists(int(Path("pid").read_text()))


def test_an_agent_whose_tools_were_not_tried_does_not_pass():
    done = audit("--only", "history,tool_round", "--", *shop())
    assert done.exit_code == 2
    assert "only tools of its own" in done.stderr and "--tool" in done.stderr


def test_a_rule_that_no_longer_applies_is_a_change_for_the_worse():
    rules = [{"id": id, "verdict": "holds"} for id in ("history", "cut_stream")]
    Path("was.json").write_text(json.dumps({"version": 1, "seed": 4, "rules": rules}), "utf-16")
    options = ["--baseline", "was.json", "--junit", "junit.xml", "--json"]
    done = audit("--only", "history,cut_stream", *options, "--", *shop())
    assert (done.exit_code, in_junit("failure")) == (1, ["cut_stream"])
    assert json.loads(done.stdout)["seed"] == 4
    done = audit("--only", "cut_stream", "--", *shop())
    assert (done.exit_code, "nothing could be judged" in done.stderr) == (2, True)


def test_random_cases_take_rules_a_baseline_and_skip():
    Path("rules.py").write_text(CAP.replace('"refund" in', '"pay" in'), encoding="utf-8")
    search = ["--agent", OURS, "--explore", 3, "--jobs", 1, "--rules", "rules.py"]
    done = audit(*search, "--seed", 1, "--json", "--junit", "junit.xml")
    assert (done.exit_code, in_junit("failure")) == (1, ["refunds_are_capped"])
    Path("was.json").write_text(done.stdout, encoding="utf-8")
    assert audit(*search, "--baseline", "was.json").exit_code == 0
    done = audit(*search, "--seed", 1, "--skip", "Refunds_are_capped,tool.kill", "--json")
    assert (done.exit_code, json.loads(done.stdout)["fired"]["tool.kill"]) == (0, 0)


@pytest.mark.parametrize("damage", [b"{not json\n", b'{"kind": "Req'])
def test_a_damaged_record_is_judged_up_to_the_gap_and_nothing_holds(damage):
    def judged(**parts):
        save(lab.run(RULES["history"].case(1).scenario, **parts).record, path := Path("run.jsonl"))
        whole = audit("--from", path).exit_code
        *start, _ = path.read_bytes().splitlines(keepends=True)
        path.write_bytes(b"".join([*start, damage]))
        done = audit("--from", path, "--json")
        verdicts = {each["verdict"] for each in json.loads(done.stdout)["properties"]}
        return whole, done.exit_code, verdicts, "nothing after it was judged" in done.stdout

    assert judged() == (0, 2, {"not_applicable"}, True)
    assert judged(window=lambda _: []) == (1, 1, {"broken", "not_applicable"}, True)


RULE = "from nanocore.audit import *\n@rule('s', 'h', about=[{}])\ndef {}(case): {}"
RAISES = "from nanocore.audit import *\n@always('h')\ndef mine(run):\n    yield run.nothing"


@pytest.mark.parametrize(
    ("words", "file", "message"),
    [
        ("--only histroy", "", "no rule 'histroy'"),
        ("--skip histroy", "", "no rule, property or fault 'histroy'"),
        ("--only history --skip history", "", "leaves nothing"),
        ("--tool refund", "", "need -- COMMAND"),
        ("--junit no/folder.xml", "", "not a file in a folder that exists"),
        ("--rules file", "def (", "file, line 1: SyntaxError"),
        ("--rules file", "\nimport no_such_module", "file, line 2: ModuleNotFoundError"),
        ("--rules file", "from nanocore.audit import *", "no function with @rule or @always"),
        ("--rules file", RULE.format("", "history", "pass"), "the name history is taken"),
        ("--rules file", RULE.format("", "mine", "pass"), "mine sends no message"),
        ("--rules file", RULE.format("'typo'", "mine", "pass"), "'typo', which is not built in"),
        ("--rules file", RAISES, "file, line 4: AttributeError"),
        ("--rules file --explore 2", RAISES, "file, line 4: AttributeError"),
        ("--rules file", RAISES.replace("run.nothing", "'Wrong.'"), "file: AttributeError"),
        ("--rules nowhere.py", "", "No such file"),
        ("--baseline file", '{"version": 2, "rules": []}', "has format version 2"),
        ("--baseline file", "", "not valid JSON"),
        ("--baseline file", "[]", "not what `nanocore audit --json` prints"),
        ("--baseline file", '{"version": 1, "seed": 1, "rules": [{}]}', "rules[0].id"),
    ],
)
def test_an_error_is_one_line_with_no_verdicts_and_an_exit_of_its_own(words, file, message):
    Path("file").write_text(file, encoding="utf-8")
    done = audit(*words.split(), "--agent", OURS)
    *progress, error = done.stderr.splitlines()
    assert (done.exit_code, done.stdout) == (2, "")
    assert all(line.startswith(("Starting with", "Exploring with")) for line in progress)
    assert message in error
