"""Every call has exactly one result, straight after it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nanocore.messages import AssistantMessage, UserMessage
from nanocore.pairing import INTERRUPTED_RESULT, find_faults, repair, with_unique_ids
from tests.agent.parts import call, called, result_of

GO = UserMessage("Go.")
ids = st.sampled_from(["a", "b", "a_2", ""])
any_messages = st.lists(
    st.sampled_from([GO, AssistantMessage("Hi."), AssistantMessage(" ")])
    | ids.map(result_of)
    | st.lists(ids, max_size=3).map(lambda names: called(*names)),
    max_size=10,
)


@pytest.mark.parametrize(
    ("messages", "faults"),
    [
        ([GO, called("a", "b"), result_of("b"), result_of("a")], []),
        ([GO, called("a")], [(1, "calls a, which has no result")]),
        ([result_of("a")], [(0, "is a result for a, with no open call")]),
        ([called("a"), *[result_of("a")] * 2], [(2, "is a result for a, with no open call")]),
        ([called("a"), result_of("a")] * 2, [(2, "uses the call id a a second time")]),
        ([GO, AssistantMessage(" ")], [(1, "is an empty assistant message")]),
    ],
)
def test_each_fault_is_named_with_its_index(messages, faults):
    assert find_faults(messages) == faults


def test_a_stored_history_may_use_an_id_again_in_a_later_turn():
    exchange = [called("a"), result_of("a")]
    assert find_faults([GO, *exchange, GO, *exchange], stored=True) == []
    assert len(find_faults([GO, *exchange, *exchange], stored=True)) == 1


def test_repair_orders_fills_in_and_leaves_out():
    broken = [result_of("x"), GO, called("a", "b"), result_of("b"), AssistantMessage("")]
    whole = [GO, called("a", "b"), result_of("a", INTERRUPTED_RESULT), result_of("b")]
    assert repair(broken) == whole


def test_blank_and_repeated_ids_are_renamed():
    calls = with_unique_ids([call("a"), call("a"), call("b"), call("")], {"b"})
    assert [one.id for one in calls] == ["a", "a_2", "b_2", "call_2"]


@given(any_messages)
def test_a_repaired_list_is_valid_keeps_every_question_and_needs_no_more_repair(messages):
    repaired = repair(messages)
    assert find_faults(repaired) == []
    assert repaired.count(GO) == messages.count(GO)
    assert repair(repaired) == repaired


def test_messages_may_be_given_as_dicts():
    orphan = [{"role": "user", "content": "Hi."}, {"role": "tool", "tool_call_id": "c1"}]
    assert find_faults(orphan) == [(1, "is a result for c1, with no open call")]
