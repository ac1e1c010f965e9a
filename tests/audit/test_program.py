"""Real programs, audited over loopback."""

import asyncio
import os
import sys
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from nanocore.audit.program import auditing, processes
from nanocore.audit.program.command import AuditError, Command
from nanocore.audit.program.driver import Program
from nanocore.audit.rules import RULES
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
    words = [sys.executable, "-S", str(AGENTS / f"{name}.py"), argument]
    return Program(Command([*words, "{workspace}", "{session}", "{message}"]))


def script(code, *words, timeout=60):
    return Program(Command([sys.executable, "-c", code, *map(str, words), "{message}"]), timeout)


async def verdicts(program, *only):
    findings = await auditing.audit(program, [RULES[id] for id in only or RULES], SEED, jobs=10)
    return {finding.rule.id: finding.verdict for finding in findings}


def all_but_holds(found):
    return {id: (v.verdict, v.reason) for id, v in found.items() if v.verdict != "holds"}


@pytest.fixture(scope="module")
def caught():
    """Each flawed agent on the rule that it breaks. They mostly wait, so they go side by side."""

    async def run():
        audits = (auditing.audit(agent("flawed", id), [RULES[id]], SEED, 1) for id in RULES)
        return {finding.rule.id: finding for [finding] in await asyncio.gather(*audits)}

    return asyncio.run(run())


@pytest.mark.parametrize("rule", RULES)
def test_an_agent_that_breaks_a_rule_is_caught(caught, rule):
    verdict, record = caught[rule].verdict, caught[rule].record
    assert verdict.verdict == "broken"
    assert isinstance(record.moments[verdict.moment - 1], WRONG_MOMENTS.get(rule, Request))


async def test_sound_agents_are_cleared_whatever_their_habits():
    names = [
        ("flawed", "none"),
        ("odd", "messages"),
        ("odd", "responses"),
        ("odd", "messages-bare"),
    ]
    found = await asyncio.gather(*(verdicts(agent(*name)) for name in names))
    plain, messages, responses, bare = map(all_but_holds, found)
    assert plain == {}
    assert messages == responses == {"cut_stream": ("not_applicable", "it does not stream")}
    del bare["cut_stream"]
    assert set(bare.values()) == {("not_applicable", "it offered no tools")}
    assert len(bare) == 9


async def test_an_agent_that_keeps_no_history_is_accused_of_that_alone():
    found = await verdicts(agent("flawed", "history"), "history", "kill_keeps_question", "overflow")
    assert [verdict.verdict for verdict in found.values()] == ["broken", *["not_applicable"] * 2]


def test_a_key_in_the_workspace_is_found(caught):
    case, record = RULES["key_stays_secret"].case(SEED), caught["key_stays_secret"].record
    kept = [moment for moment in record.moments if not isinstance(moment, Note | Files)]
    files = Files(Disk({"log.txt": case.key.encode()}))
    assert case.judge(replace(record, moments=tuple(kept))).verdict == "holds"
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
        ([sys.executable, "-c", "1/0", "{message}"], "(?s)exited with 1, and never.*ZeroDivision"),
        ([sys.executable, "-c", "print('Hello.')", "{message}"], "never called the model"),
    ],
)
async def test_a_command_that_cannot_be_audited_gets_one_error(words, message):
    with pytest.raises(AuditError, match=message):
        await verdicts(Program(Command(words)))


async def test_a_flood_is_stopped(monkeypatch):
    monkeypatch.setattr(processes, "MAX_OUTPUT_BYTES", 3_000_000)
    with pytest.raises(AuditError, match="printed more than") as raised:
        await verdicts(script("while True: print('x' * 9999)"))
    assert len(str(raised.value)) < 2000


@pytest.mark.parametrize(("ending", "error"), [("input", "never called"), ("hang", "nor exited")])
async def test_nothing_is_left_running_not_even_a_daemon(tmp_path, ending, error):
    code = """
import subprocess, sys, time
sleep = [sys.executable, "-S", "-c", "import time; time.sleep(99)"]
pids = [subprocess.Popen(sleep, start_new_session=own).pid for own in (False, True)]
open(sys.argv[1], "w").write(" ".join(map(str, pids)))
input() if sys.argv[2] == "input" else time.sleep(99)
"""
    with pytest.raises(AuditError, match=error):
        await verdicts(
            script(code, tmp_path / "pids", ending, timeout=60 if ending == "input" else 3)
        )
    for pid in map(int, (tmp_path / "pids").read_text().split()):
        assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


async def test_the_users_keys_are_not_passed_on(monkeypatch, tmp_path):
    names = "OPENAI_API_KEY ANTHROPIC_AUTH_TOKEN GROQ_APIKEY AWS_SECRET_ACCESS_KEY HF_TOKEN my_key"
    for name in names.split():
        monkeypatch.setenv(name, "the-real-one")
    monkeypatch.setenv("LLM", "sk-the-real-one-0123456789")
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", "harmless")
    code = "import os, sys; open(sys.argv[1], 'w').write(ascii(dict(os.environ)))"
    with pytest.raises(AuditError):
        await verdicts(script(code, tmp_path / "seen"))
    seen = (tmp_path / "seen").read_text()
    assert "the-real-one" not in seen
    assert "harmless" in seen
