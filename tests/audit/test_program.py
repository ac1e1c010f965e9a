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
    return program(sys.executable, "-c", code, *words, "{message}", timeout=timeout)


def verdicts(target, *only):
    results = audit(target, [RULES[id] for id in only or RULES], SEED, jobs=10)
    return {result.rule.id: result.verdict for result in results}


def side_by_side(work, items):
    with ThreadPoolExecutor(len(items)) as threads:
        return list(threads.map(work, items))


def all_but_holds(found):
    return {id: (v.verdict, v.reason) for id, v in found.items() if v.verdict != "holds"}


@pytest.fixture(scope="module")
def caught():
    """Each flawed agent on the rule that it breaks. They mostly wait, so they go side by side."""
    audits = side_by_side(lambda id: audit(agent("flawed", id), [RULES[id]], SEED), RULES)
    return {result.rule.id: result for [result] in audits}


@pytest.mark.parametrize("rule", RULES)
def test_an_agent_that_breaks_a_rule_is_caught(caught, rule):
    verdict, record = caught[rule].verdict, caught[rule].record
    assert verdict.verdict == "broken"
    assert isinstance(record.moments[verdict.moment - 1], WRONG_MOMENTS.get(rule, Request))


def test_sound_agents_are_cleared_whatever_their_habits():
    names = [
        ("flawed", "none"),
        ("odd", "messages"),
        ("odd", "responses"),
        ("odd", "messages-bare"),
    ]
    audits = side_by_side(lambda name: audit(agent(*name), seed=SEED, jobs=10), names)
    assert [finding for results in audits for r in results for finding in r.findings] == []
    found = [{result.rule.id: result.verdict for result in results} for results in audits]
    plain, messages, responses, bare = map(all_but_holds, found)
    assert plain == {}
    assert messages == responses == {"cut_stream": ("not_applicable", "it does not stream")}
    del bare["cut_stream"]
    [(verdict, reason)] = set(bare.values())
    assert verdict == "not_applicable" and reason.startswith("it offered only tools of its own")
    assert len(bare) == 9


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
