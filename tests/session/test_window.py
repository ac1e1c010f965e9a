"""The window onto the stored history."""

from hypothesis import given
from hypothesis import strategies as st

from nanocore.messages import AssistantMessage, UserMessage
from nanocore.pairing import find_faults
from nanocore.session.window import RecentMessages
from tests.agent.parts import called, result_of
from tests.test_pairing import any_messages

FIRST = [UserMessage("Hi."), AssistantMessage("Hello.")]
SECOND = [UserMessage("Go."), called("a"), result_of("a"), called("b"), result_of("b")]


def test_a_window_begins_at_a_question():
    assert RecentMessages(7)(FIRST + SECOND) == FIRST + SECOND
    assert RecentMessages(6)(FIRST + SECOND) == SECOND
    assert RecentMessages(0)(FIRST + SECOND) == []


def test_a_turn_longer_than_the_window_keeps_its_question_and_its_end():
    assert RecentMessages(4)(FIRST + SECOND) == [UserMessage("Go."), called("b"), result_of("b")]


@given(any_messages, st.integers(0, 12))
def test_any_window_onto_any_history_is_valid(history, limit):
    assert find_faults(RecentMessages(limit)(history)) == []
