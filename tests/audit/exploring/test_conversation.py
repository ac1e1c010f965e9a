"""A case as data: how it is drawn, saved, read and shrunk. No agent runs here."""

import json
from collections import Counter
from dataclasses import replace

import pytest

from nanocore.audit import load_case
from nanocore.audit.exploring.conversation import Conversation, ModelReply, ToolCall, UserMessage
from nanocore.audit.exploring.generating import generate
from nanocore.audit.exploring.shrinking import shrink
from nanocore.errors import NanocoreError

CASES = [generate(str(seed)) for seed in range(200)]


def test_a_seed_decides_the_case():
    assert generate("7") == CASES[7]
    assert len(set(CASES)) == len(CASES)


def test_a_case_has_only_the_faults_that_were_allowed():
    messages = [m for seed in range(100) for m in generate(str(seed), ["tool.kill"], 1).messages]
    replies = [reply for message in messages for reply in message.replies]
    assert {replace(message, replies=()) for message in messages} == {UserMessage()}
    assert {reply.fault for reply in replies} == {""}
    assert {call.fault for reply in replies for call in reply.calls} == {"", "kill"}


def test_every_case_is_read_back_as_it_was_saved_and_can_be_told_in_words(tmp_path):
    for case in CASES:
        case.save(tmp_path / "case.json")
        assert load_case(tmp_path / "case.json") == case
        assert len([*case.steps()]) == len(case.messages)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_case_is_read_as_windows_saves_it(tmp_path, encoding):
    path = tmp_path / "case.json"
    path.write_text(CASES[0].as_text(), encoding, newline="\r\n")
    assert load_case(path) == CASES[0]


@pytest.mark.parametrize(
    ("messages", "error"),
    [
        ('[{"fault": "past"}]', r"messages\[0\]\.fault: .*'paste'"),
        ('[{}, {"replys": []}]', r"messages\[1\]\.replys: unknown key"),
        ('[{"replies": [{"calls": {}}]}]', r"replies\[0\]\.calls: should be a list"),
        ('[{"replies": [{"breaks_at": 50}]}]', "breaks_at: .* less than or equal to 1"),
        ('[{"session": "../x"}]', r"messages\[0\]\.session"),
        ("[{} {}]", "line 1, column 32: not valid JSON"),
        ("[]", "messages: .* at least 1"),
        (json.dumps([{}] * 201), "at most 200"),
        ('[{"for_ever": true}]', r"messages\[0\]: for_ever needs"),
        ('[{"for_ever": true, "endless_calls": true, "replies": [{"fault": "500"}]}]', "for_ever"),
        ('[{"replies": [{"fault": "429", "calls": [{}]}]}]', r"replies\[0\]: .* can have no calls"),
    ],
)
def test_a_mistake_in_a_case_gets_its_place_and_cause(tmp_path, messages, error):
    (path := tmp_path / "case.json").write_text(f'{{"version": 1, "messages": {messages}}}')
    with pytest.raises(NanocoreError, match=f"case.json: .*{error}"):
        load_case(path)


def test_a_case_of_a_later_version_is_refused(tmp_path):
    (path := tmp_path / "case.json").write_text('{"version": 2, "messages": [{}]}')
    with pytest.raises(NanocoreError, match="Upgrade nanocore"):
        load_case(path)


def tool_faults(case):
    return Counter(c.fault for m in case.messages for r in m.replies for c in r.calls if c.fault)


def test_shrinking_leaves_only_what_the_failure_needs():
    def fails(case):
        return tool_faults(case)["kill"] and any(m.fault == "long" for m in case.messages)

    failing = [*filter(fails, CASES)]
    assert len(failing) >= 5
    killed = (ModelReply((ToolCall(fault="kill"),)),)
    long, kill = UserMessage(fault="long"), UserMessage(replies=killed)
    smallest = [(long, kill), (kill, long), (replace(long, replies=killed),)]
    assert all(shrink(case, fails).messages in smallest for case in failing)


def test_shrinking_tries_no_case_twice():
    tried = []
    case = Conversation((UserMessage(),) * 8)
    assert len(shrink(case, lambda c: tried.append(c) or len(c.messages) > 2).messages) == 3
    assert len(tried) == len(set(tried))
