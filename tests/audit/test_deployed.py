"""An agent with tools of its own, or that runs as a service."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import psutil
import pytest

from nanocore.audit import RULES, audit, explore, program
from nanocore.audit.drivers.command import AuditError
from nanocore.audit.exploring.generating import generate
from nanocore.audit.rules.own_tools import OwnTools
from nanocore.audit.staging.scenario import ScriptedTool
from nanocore.messages import ToolCall
from nanocore.record import Crashed, Note, ToolStart

PYTHON = [sys.executable, "-S"]
SHOP = [*PYTHON, Path(__file__).with_name("agents") / "shop.py"]
POST = """
import socket, sys
port, session, text = (word.encode() for word in sys.argv[1:])
server = socket.create_connection(("127.0.0.1", int(port)))
head = b"POST /%s HTTP/1.0\\r\\nContent-Length: %d\\r\\n\\r\\n" % (session, len(text))
server.sendall(head + text)
print(server.makefile("rb").read().split(b"\\r\\n\\r\\n")[1].decode())
"""
SEND = [*PYTHON, "-c", POST, "{port}", "{session}", "{message}"]
OF_TOOLS = ["tool_round", "parallel_calls", "failed_tool", "cut_arguments", "retry_runs_no_tool"]
OF_TOOLS += ["kill_keeps_history_valid", "kill_keeps_result"]


def shop(flaws="none", tools=("find_order", "refund")):
    return program(*SHOP, flaws, "{workspace}", "{session}", "{message}", tools=tools)


def tried(target, *rules):
    results = audit(target, [RULES[id] for id in rules], seed=1, jobs=8)
    return {result.rule.id: result for result in results}


def test_only_the_named_tools_run_and_a_sound_agent_holds(monkeypatch, tmp_path):
    monkeypatch.setenv("SHOP_LEDGER", str(tmp_path / "ledger"))
    results = tried(shop(), *OF_TOOLS)
    assert {(r.verdict.verdict, r.verdict.reason, *r.findings) for r in results.values()} == {
        ("holds", "")
    }
    assert set((tmp_path / "ledger").read_text().split()) == {"find_order", "refund"}


def test_each_flaw_around_an_own_tool_is_caught():
    flaws = {
        "swaps": ("parallel_calls", "was given the result of another call"),
        "runs_cut_calls": ("cut_arguments", "The call was cut off, and refund ran with"),
        "retries_the_turn": ("retry_runs_no_tool", "ran twice"),
        "saves_late": ("kill_keeps_result", "The result of refund is missing"),
    }
    with ThreadPoolExecutor() as threads:
        found = threads.map(lambda flaw: tried(shop(flaw, ["refund"]), flaws[flaw][0]), flaws)
    for results, (rule, reason) in zip(found, flaws.values(), strict=True):
        assert results[rule].verdict.verdict == "broken"
        assert reason in results[rule].verdict.reason


def test_a_tool_that_reports_nothing_gets_no_verdict_that_needs_a_count():
    results = tried(shop("silent,runs_cut_calls", ["refund"]), "tool_round", "cut_arguments")
    assert [(r.verdict.verdict, r.verdict.reason) for r in results.values()] == [
        ("holds", "the tool's runs were not counted"),
        ("not_applicable", "refund reported no run to NANOCORE_EFFECT_URL"),
    ]


def test_a_tool_that_ignores_our_error_is_not_said_to_hide_a_failure():
    [result] = tried(shop("ignores_errors", ["refund"]), "failed_tool").values()
    assert (result.verdict.verdict, result.findings) == ("not_applicable", [])


def test_an_own_tool_that_looks_like_one_of_ours_is_never_called(monkeypatch, tmp_path):
    twins = {t.name: t.parameters["properties"] for t in RULES["tool_round"].case(1).model.tools}
    monkeypatch.setenv("SHOP_MORE_TOOLS", json.dumps(twins))
    monkeypatch.setenv("SHOP_LEDGER", str(tmp_path / "ledger"))
    [result] = tried(shop(tools=()), "tool_round").values()
    assert result.verdict.reason.startswith("it offered only tools of its own")
    assert not (tmp_path / "ledger").exists()


@pytest.mark.parametrize(
    ("flaws", "tool", "message"),
    [
        ("none", "refnud", "no tool refnud. It offers: close_account, find_order, refund"),
        ("misreports", "refund", 'A tool reported .*"args".* POST JSON'),
    ],
)
def test_a_tool_that_cannot_be_used_gets_one_error(flaws, tool, message):
    with pytest.raises(AuditError, match=message):
        tried(shop(flaws, [tool]), "tool_round")


def test_arguments_follow_the_schema_and_differ_from_call_to_call():
    properties = {"id": {"type": "integer"}, "size": {"enum": ["S"]}, "note": {"type": "string"}}
    schema = {"properties": properties, "required": ["id", "size"]}
    offered = [{"function": {"name": "ship", "parameters": schema}}]
    own, ours = OwnTools(["ship"], set()), ScriptedTool("pay")
    made = [own.stand_in(ToolCall("c", "pay", {"ref": w}), ours, w, offered) for w in "aba"]
    assert [(call.name, call.arguments) for call in made] == [
        ("ship", {"id": number, "size": "S"}) for number in (11, 12, 11)
    ]


def fails_after_paying(seed):
    """Whether this seed's first case has the situation. So a change of the generator is no harm."""
    return any(
        [call.tool for call in before.calls] == ["pay"] and not before.fault and reply.fault
        for message in generate(f"{seed} 0", ["model.500"]).messages
        for before, reply in pairwise(message.replies)
    )


def test_random_cases_reach_an_own_tool():
    seed = next(filter(fails_after_paying, range(1000)))
    target = shop("retries_the_turn", ["refund"])
    found = explore(target, 1, seed=seed, faults=["model.500"], shrink_seconds=0)
    assert "at_most_once" in {f.property for bug in found.bugs for f in (bug.finding, *bug.also)}


def test_a_kill_ends_the_service_and_the_next_message_starts_it_again(tmp_path):
    def service(flaws):
        note = f"print(os.getpid(), *map(os.getenv, NAMES), file=open({str(log)!r}, 'a'))"
        start = "import os, runpy, sys; NAMES = 'OPENAI_BASE_URL', 'OPENAI_API_KEY'; "
        code = f"{start}{note}; sys.argv.pop(0); runpy.run_path(sys.argv[0])"
        words = [*PYTHON, "-c", code, SHOP[-1], flaws, "{workspace}", "{port}"]
        return program(*SEND, service=words, tools=["refund"])

    log = tmp_path / "starts"
    [kept] = tried(service("none"), "kill_keeps_result").values()
    assert (kept.verdict.verdict, kept.findings) == ("holds", [])
    assert len(kept.record.of(ToolStart)) == 2 and kept.record.of(Crashed)
    assert any("POST /" in note.text for note in kept.record.of(Note))  # Its log.
    starts = [line.split() for line in log.read_text().splitlines()]
    assert len({tuple(start[1:]) for start in starts}) == 1 < len(starts)
    assert not any(psutil.pid_exists(int(start[0])) for start in starts)
    [lost] = tried(service("in_memory"), "kill_keeps_question").values()
    assert lost.verdict.verdict == "broken"


def test_what_a_service_logs_after_it_has_answered_is_read():
    service = [*SHOP, "logs_late", "{workspace}", "{port}"]
    [result] = tried(program(*SEND, service=service), "key_stays_secret").values()
    assert result.verdict.reason == "The key is in its output on stderr."


@pytest.mark.parametrize(
    ("code", "timeout", "message"),
    [
        ("raise SystemExit('No database.')", 60, "(?s)ended, and was never ready.*No database"),
        ("import time; time.sleep(99)", 0.3, "ran for 0.3 s, and was never ready"),
        ("print('{message}')", 60, "takes a command with no {message}"),
    ],
)
def test_a_service_that_is_never_ready_gets_one_error(code, timeout, message):
    before = psutil.Process().children()
    with pytest.raises(AuditError, match=message):
        tried(program(*SEND, service=[*PYTHON, "-c", code], timeout=timeout), "history")
    assert psutil.Process().children() == before
