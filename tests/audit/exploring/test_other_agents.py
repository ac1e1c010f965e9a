"""Agents and bugs that were written with no sight of the properties."""

import pytest

from nanocore.audit import PROPERTIES, RULES, AgentFile, audit, explore, judge, run_case
from nanocore.audit.auditing import get_to_know
from nanocore.audit.exploring.conversation import Conversation, ModelReply, ToolCall, UserMessage
from nanocore.audit.exploring.generating import generate
from nanocore.audit.exploring.scripting import Script
from nanocore.workbook import lab
from tests.audit.exploring.searches import EDITS, LEDGER, SOUND, planted, until_found
from tests.audit.properties.chat import as_a_proxy_sees

QUICK_RULES = [rule for rule in RULES.values() if rule.id != "endless_calls"]


@pytest.mark.parametrize("path", SOUND, ids=lambda path: path.stem)
def test_a_sound_agent_of_any_design_gets_no_finding(path):
    results = audit(AgentFile(path), QUICK_RULES)
    assert [found for result in results for found in result.findings] == []
    assert explore(AgentFile(path), 4, seed=2).bugs == []


@pytest.mark.parametrize(
    ("name", "broken"),
    [
        ("summary_request_too_long", "recovery"),
        ("summary_cuts_a_pair", "recovery"),
        ("refund_paid_twice", "at_most_once"),
    ],
)
def test_a_bug_that_needs_a_combination_of_faults_is_found(name, broken, tmp_path):
    found = until_found(planted(name, tmp_path), seed=1)
    assert broken in [bug.finding.property for bug in found.bugs]


def test_every_bug_can_still_be_planted(tmp_path):
    assert all(compile(planted(name, tmp_path).path.read_bytes(), name, "exec") for name in EDITS)


def test_the_model_does_not_pay_again_when_an_agent_has_visibly_left_a_payment_out():
    calls = ToolCall(), ToolCall("pay", "long"), ToolCall(fault="huge")
    replies = tuple(ModelReply((call,)) for call in calls)
    case = Conversation((UserMessage(fault="long", replies=replies, summaries=("cut",)),))
    found = run_case(AgentFile(LEDGER), case)
    assert (found.bugs, found.fired["summary.cut"]) == ([], 1)


def test_a_path_that_is_not_served_gets_404(tmp_path):
    moderated = """

class Agent(Agent):
    async def reply(self, session, text):
        assert (await self.http.post("moderations", json={"input": text})).status_code == 404
        return await super().reply(session, text)
"""
    (tmp_path / "agent.py").write_text(LEDGER.read_text("utf-8") + moderated, "utf-8")
    [result] = audit(AgentFile(tmp_path / "agent.py"), [RULES["history"]])
    assert result.verdict.verdict == "holds"


@pytest.mark.parametrize("path", SOUND, ids=lambda path: path.stem)
def test_a_proxy_s_view_of_a_sound_agent_s_bad_day_gets_no_finding(path):
    known = get_to_know(AgentFile(path), 1, PROPERTIES.values())
    for seed in ("1 8", "1 28"):  # In these the context overflows again and again.
        assert judge(as_a_proxy_sees(known.run(Script(generate(seed)).case))) == []


def test_a_turn_is_followed_while_later_messages_queue_up():
    cut = UserMessage(during_a_turn=True, replies=(ModelReply(fault="cut"),))
    case = Conversation((UserMessage(), cut, UserMessage(during_a_turn=True)))
    assert run_case(lab.Runtime(), case).bugs == []
