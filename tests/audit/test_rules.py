"""The rules, on nanocore's own runtime in the lab."""

import subprocess
import sys
from dataclasses import replace
from random import Random

import pytest

from nanocore.audit import RULES, calls, rule
from nanocore.audit.properties.notes import STDERR
from nanocore.audit.properties.property import Verdict
from nanocore.audit.rules.builder import CaseBuilder
from nanocore.messages import UserMessage
from nanocore.providers.base import LLMRequest
from nanocore.record import Failure, Note, Request, Sent
from nanocore.security.secrets import keep_secret
from nanocore.workbook import lab


@pytest.mark.parametrize("id", RULES)
def test_nanocore_holds_each_rule_in_the_lab(id):
    case = RULES[id].case("lab")
    keep_secret(case.key)  # As reading a config does.
    assert case.judge(lab.run(case.scenario)) == Verdict("holds")


def test_a_broken_rule_names_its_first_wrong_moment():
    case = RULES["history"].case(1)
    evidence = lab.run(case.scenario, window=lambda messages: [])
    verdict = case.judge(evidence)
    assert verdict.reason.endswith("” is missing from request 2.")
    assert evidence.record.moments[verdict.moment - 1] is evidence.record.of(Request)[1]


@pytest.mark.parametrize(
    ("after", "stderr", "verdict"),
    [
        ("", "", "broken"),
        ("\n(done in 0.1 s)", "DeprecationWarning: an error to come", "broken"),
        ("\n[Sorry, please ask again.]", "", "holds"),
        ('", "error": null, "truncated": false}', "0 errors", "broken"),
        ('", "error": "timeout"}', "", "holds"),
        ("", "The reply is incomplete.", "holds"),
    ],
)
def test_half_a_reply_may_be_shown_with_a_word_about_it(after, stderr, verdict):
    case = RULES["cut_stream"].case(1)
    record = lab.run(case.scenario).record
    kept = [moment for moment in record.moments if not isinstance(moment, Sent)]
    reply = replace(record.of(Sent)[0], text=record.of(Failure)[0].shown + after, failed=False)
    record = replace(record, moments=(*kept, Note(STDERR + stderr, turn=1), reply))
    assert case.judge(record).verdict == verdict


@pytest.mark.parametrize("id", RULES)
def test_a_seed_decides_the_wording(id):
    one, same, other = (RULES[id].case(seed) for seed in (1, 1, 2))
    assert (one.scenario.steps, one.key) == (same.scenario.steps, same.key)
    assert one.scenario.steps != other.scenario.steps
    assert one.key != other.key


@pytest.mark.parametrize(
    ("parts", "verdict"), [({}, "holds"), ({"window": lambda _: []}, "broken")]
)
def test_a_rule_may_be_in_plain_words_with_no_code_word(parts, verdict):
    @rule("A refund is made", "It is remembered", about=["nothing_forgotten", "true_results"])
    def plain(case):
        refund = case.call(case.tool("refund", result="Refunded."))
        case.ask(calls(refund), "OK", question="Refund it.")
        case.ask("OK", question="And now?")

    case = plain.case()
    assert case.judge(lab.run(case.scenario, **parts)).verdict == verdict


def test_the_rules_and_formats_need_no_server_library():
    code = (
        "import sys, nanocore.audit.rules, nanocore.audit.formats.chat;"
        "sys.exit(bool({'mcp', 'starlette', 'uvicorn'} & sys.modules.keys()))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_model_answers_the_question_and_not_a_note_or_a_warm_up():
    case = CaseBuilder(Random(0))
    tool = case.tool()
    first, second = case.ask("One."), case.ask("Two.")
    offered = ({"function": {"name": tool.name, "parameters": tool.parameters}},)
    case.model.hear(second)

    def said(*texts):
        reply = case.model(LLMRequest("m", tuple(map(UserMessage, texts)), offered))
        return reply.text or "".join(reply.deltas)

    assert said("Warm up.").startswith("Notes")
    assert said(second, f"Known facts: {first}") == said(f"{second} Known: {first}") == "Two."
