"""Real programs, audited over loopback."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from nanocore.audit import RULES, audit, program
from nanocore.audit.drivers import processes
from nanocore.audit.drivers.command import AuditError
from nanocore.record import Disk, Files, Note, Request, Response, Sent, ToolStart

AGENTS = Path(__file__).with_name("agents")
SEED = int(os.environ.get("NANOCORE_AUDIT_SEED", 1))
WRONG_MOMENTS = {
    **dict.fromkeys(["tool_round", "cut_arguments", "retry_runs_no_tool"], ToolStart),
    "cut_stream": Sent,
    "overflow": Sent,
    "endless_calls": Response,
    "key_stays_secret": Note,
}


def agent(name, argument):
    words = [sys.executable, "-S", AGENTS / f"{name}.py", argument]
    return program(*words, "{workspace}", "{session}", "{message}")


def script(code, *words, timeout=60):
    return program(sys.executable, "-S", "-c", code, *words, "{message}", timeout=timeout)


def verdicts(target, *only):
    results = audit(target, [RULES[id] for id in only or RULES], SEED, jobs=10)
    return {result.rule.id: result.verdict for result in results}


def side_by_side(work, items):
    with ThreadPoolExecutor(len(items)) as threads:
        return list(threads.map(work, items))


@pytest.fixture(scope="module")
def caught():
    """Each flawed agent on the rule that it breaks. They mostly wait, so they go side by side."""
    with pytest.MonkeyPatch.context() as patch:
        for module in "rules.builder", "properties.turns":  # The real 500 take long.
            patch.setattr(f"nanocore.audit.{module}.MAX_ROUNDS", 20)
        audits = side_by_side(lambda id: audit(agent("flawed", id), [RULES[id]], SEED), RULES)
    return {result.rule.id: result for [result] in audits}


@pytest.mark.parametrize("rule", RULES)
def test_an_agent_that_breaks_a_rule_is_caught(caught, rule):
    verdict, record = caught[rule].verdict, caught[rule].record
    assert verdict.verdict == "broken"
    assert isinstance(record.moments[verdict.moment - 1], WRONG_MOMENTS.get(rule, Request))


@pytest.mark.parametrize(
    ("name", "argument", "rules"),
    [
        ("flawed", "none", ["cut_stream", "cut_arguments", "two_at_once", "retry_runs_no_tool"]),
        ("odd", "messages", [id for id in RULES if id != "cut_stream"]),
        ("odd", "responses", ["parallel_calls", "cut_arguments", "overflow"]),
    ],
)
def test_sound_agents_are_cleared_whatever_their_habits(name, argument, rules):
    results = audit(agent(name, argument), [RULES[id] for id in rules], SEED, jobs=10)
    assert [finding for result in results for finding in result.findings] == []
    assert {result.verdict.verdict for result in results} == {"holds"}


def test_a_rule_whose_situation_never_comes_does_not_apply():
    found = verdicts(agent("odd", "messages-bare"), "cut_stream", "tool_round")
    assert {verdict.verdict for verdict in found.values()} == {"not_applicable"}
    assert found["cut_stream"].reason == "it does not stream"
    assert found["tool_round"].reason.startswith("it offered only tools of its own")


def test_a_key_in_the_middle_of_much_output_is_found():
    noise = "import os, sys; sys.stderr.write(os.environ['OPENAI_API_KEY'].center(1_300_000))"
    code = f"{noise}; exec(open({str(AGENTS / 'flawed.py')!r}).read())"
    found = verdicts(script(code, "none", "{workspace}", "{session}"), "key_stays_secret")
    assert found["key_stays_secret"].reason == "The key is in its output on stderr."


ANSWERS_THROUGH_A_TOOL = """
import json, os, sys
from urllib.request import urlopen
schema = {"type": "object", "properties": {"answer": {"type": "string"}}}
tools = [{"type": "function", "function": {"name": sys.argv[1], "parameters": schema}}]
body = {"model": "m", "messages": [{"role": "user", "content": sys.argv[2]}], "tools": tools}
body = json.dumps(body | {"tool_choice": "required"}).encode()
[choice] = json.load(urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body))["choices"]
for call in choice["message"].get("tool_calls") or []:
    print(json.loads(call["function"]["arguments"])["answer"])
"""


def test_an_agent_that_answers_through_a_tool_gets_true_verdicts_or_none():
    [result] = audit(script(ANSWERS_THROUGH_A_TOOL, "final_answer"), [RULES["history"]])
    assert result.record.of(Sent)[0].text == result.record.of(Response)[0].reply.content
    assert result.findings == []
    with pytest.raises(AuditError, match="only if it is final_answer or final_result"):
        verdicts(script(ANSWERS_THROUGH_A_TOOL, "send_reply"))


def test_an_agent_that_keeps_no_history_is_accused_of_that_alone():
    found = verdicts(agent("flawed", "history"), "history", "kill_keeps_question", "overflow")
    assert [verdict.verdict for verdict in found.values()] == ["broken", *["not_applicable"] * 2]


def test_a_key_in_the_workspace_is_found(caught):
    case, record = RULES["key_stays_secret"].case(SEED), caught["key_stays_secret"].record
    kept = [moment for moment in record.moments if not isinstance(moment, Note | Files)]
    files = Files(Disk({"log.txt": case.key.encode()}))
    assert case.judge(replace(record, moments=tuple(kept))).verdict == "not_applicable"
    assert case.judge(replace(record, moments=(*kept, Files(Disk())))).verdict == "holds"
    assert (
        case.judge(replace(record, moments=(*kept, files))).reason
        == "The key is stored in log.txt."
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "Name the program"),
        (["no-such-agent", "{message}"], "no such program"),
        (["python agent.py {message}"], "separate words"),
        ([sys.executable, "agent.py"], "has no {message}"),
        ([sys.executable, "{message}", "{sesion}"], "{sesion} is no placeholder"),
        ([sys.executable, "-c", "1/0", "{message}"], "(?s)never called.*ZeroDivision"),
        ([sys.executable, "-c", "print('Hello.')", "{message}"], "never called the model"),
    ],
)
def test_a_command_that_cannot_be_audited_gets_one_error(words, message):
    with pytest.raises(AuditError, match=message):
        verdicts(program(*words))


def test_a_flood_is_stopped(monkeypatch):
    monkeypatch.setattr(processes, "MAX_OUTPUT_BYTES", 3_000_000)
    with pytest.raises(AuditError, match="printed more than") as raised:
        verdicts(script("while True: print('x' * 9999)"))
    assert len(str(raised.value)) < 2000


@pytest.mark.parametrize(("ending", "error"), [("input", "never called"), ("hang", "nor exited")])
def test_nothing_is_left_running_not_even_a_daemon(tmp_path, ending, error):
    code = """
import subprocess, sys, time
sleep = [sys.executable, "-S", "-c", "import time; time.sleep(99)"]
pids = [subprocess.Popen(sleep, start_new_session=own).pid for own in (False, True)]
open(sys.argv[1], "w").write(" ".join(map(str, pids)))
input() if sys.argv[2] == "input" else time.sleep(99)
"""
    with pytest.raises(AuditError, match=error):
        verdicts(script(code, tmp_path / "pids", ending, timeout=60 if ending == "input" else 3))
    for pid in map(int, (tmp_path / "pids").read_text().split()):
        assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_the_users_keys_are_not_passed_on(monkeypatch, tmp_path):
    names = "OPENAI_API_KEY ANTHROPIC_AUTH_TOKEN GROQ_APIKEY AWS_SECRET_ACCESS_KEY HF_TOKEN my_key"
    for name in names.split():
        monkeypatch.setenv(name, "the-real-one")
    monkeypatch.setenv("LLM", "sk-the-real-one-0123456789")
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", "harmless")
    code = "import os, sys; open(sys.argv[1], 'w').write(ascii(dict(os.environ)))"
    with pytest.raises(AuditError):
        verdicts(script(code, tmp_path / "seen"))
    seen = (tmp_path / "seen").read_text()
    assert "the-real-one" not in seen
    assert "harmless" in seen
