"""The build track's reference at b0eb8e0 held all 19 rules, and one long text ended its chat."""

import json
import subprocess
import sys

import pytest

from nanocore.audit import AgentFile, program, run_case
from nanocore.audit.exploring.conversation import Conversation, UserMessage


@pytest.fixture
def stage_36(unpacked):
    return unpacked("b0eb8e0").workbook / "solutions/36_crashes/my_agent.py"


def audit(*words, cwd):
    command = [sys.executable, "-m", "nanocore", "audit", "--json", *map(str, words)]
    done = subprocess.run(command, capture_output=True, cwd=cwd)
    return done.returncode, json.loads(done.stdout)["findings"]


def test_a_search_with_no_hint_finds_the_stuck_chat_and_saves_a_case_that_repeats(
    stage_36, tmp_path
):
    code, findings = audit("--agent", stage_36, "--explore", 3, "--seed", 1, cwd=tmp_path)
    [stuck] = [found for found in findings if found["kind"] == "too_long"]
    assert (code, stuck["property"], stuck["status"]) == (1, "recovery", "shrunk")
    assert stuck["messages"] <= 5
    code, [again] = audit("--agent", stage_36, "--case", stuck["case"], cwd=tmp_path)
    assert (code, again["reason"], again["moment"]) == (1, stuck["reason"], stuck["moment"])


def test_a_case_fails_in_the_same_way_with_the_agent_as_a_program(stage_36):
    case = Conversation((UserMessage(fault="paste"),))
    # This case needs no tools, and the MCP client takes most of a start-up.
    code = "import os, runpy, sys; del os.environ['NANOCORE_MCP_URL'], sys.argv[0]"
    code += "; runpy.run_path(sys.argv[0], run_name='__main__')"
    words = [str(stage_36), "--workspace", "{workspace}", "--session", "{session}", "{message}"]
    targets = AgentFile(stage_36), program(sys.executable, "-c", code, *words)
    [simulated], [real] = (run_case(target, case).bugs for target in targets)
    assert (real.finding.reason, real.messages) == (simulated.finding.reason, simulated.messages)
