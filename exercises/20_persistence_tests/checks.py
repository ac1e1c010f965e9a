import pytest
from subjects import Quirk, subject

from nanocore import AgentLoop
from nanocore.workbook.course.kit import Suite, points, require


@pytest.fixture(autouse=True)
def no_other_runtime(monkeypatch):
    """Otherwise a test could ask nanocore what to expect. `forbid` would slow every run."""
    build = AgentLoop.__init__

    def build_if_given(self, *args, **parts):
        given = any(base.__module__ == "subject" for base in type(self).__mro__)  # Suite's name.
        require(given, "It runs a runtime other than loop_class. Pass agent=loop_class to the lab.")
        build(self, *args, **parts)

    monkeypatch.setattr(AgentLoop, "__init__", build_if_given)


def suite(answer):
    return Suite(answer, "loop_class", subject(Quirk.NONE))


def must_catch(answer, quirk, what):
    suite(answer).must_catch(subject(quirk), what)


@points(1)
def test_right_runtimes_are_accepted(answer):
    """Your tests pass on any correct runtime, and fail on one that stores nothing."""
    suite(answer).must_pass()
    rewrite = "a correct version with other wording and an extra metadata line"
    suite(answer).must_pass(subject(Quirk.OTHER_WORDS), rewrite)
    must_catch(answer, Quirk.STORES_NOTHING, "a runtime that stores nothing")


@points(1)
def test_a_lost_question_is_caught(answer):
    """Your tests notice when a crash loses the user's message (rule 1)."""
    must_catch(answer, Quirk.LATE_QUESTION, "a runtime that can lose the user's message in a crash")


@points(1)
def test_a_lost_answer_is_caught(answer):
    """Your tests notice when a crash loses a reply of the model (rule 2)."""
    must_catch(answer, Quirk.LATE_ANSWER, "a runtime that can lose the model's answer in a crash")


@points(2)
def test_a_lost_earlier_result_is_caught(answer):
    """Your tests notice when a crash loses results from earlier in the turn (rule 3)."""
    must_catch(
        answer, Quirk.LAST_ROUND_ONLY, "a runtime that protects only the latest round of a turn"
    )


@points(2)
def test_a_lost_recent_result_is_caught(answer):
    """Your tests notice when a crash loses a result that has only just come in (rule 3)."""
    must_catch(
        answer,
        Quirk.WHOLE_ROUNDS_ONLY,
        "a runtime that protects a result only once the other calls have theirs",
    )


@points(1)
def test_an_open_call_is_caught(answer):
    """Your tests notice when a call is left without a result (rule 4)."""
    must_catch(
        answer,
        Quirk.CALLS_LEFT_OPEN,
        "a runtime that leaves a call without a result in the session file",
    )


@points(2)
def test_a_doubled_message_is_caught(answer):
    """Your tests notice when something is stored twice (rule 5)."""
    must_catch(
        answer,
        Quirk.RESTORES_AGAIN,
        "a runtime that restores a turn correctly, and can later restore it again",
    )


@points(2)
def test_a_careless_stop_is_caught(answer):
    """Your tests notice when /stop loses finished work (rule 6)."""
    must_catch(answer, Quirk.STOP_DISCARDS, "a runtime that loses finished work on /stop")


@points(2)
def test_lost_history_is_caught(answer):
    """Your tests notice when a damaged line costs more than itself (rule 7)."""
    must_catch(
        answer,
        Quirk.DAMAGE_ERASES,
        "a runtime that loses the history when a session file has a damaged line",
    )
