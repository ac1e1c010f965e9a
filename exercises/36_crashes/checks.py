from nanocore.workbook.course.kit import points
from nanocore.workbook.course.track import holds, keeps_stages


@points(2)
def test_the_question_is_kept(answer, rng):
    """After a kill while the model works, the next request has the question."""
    holds(rng, "kill_keeps_question")


@points(3)
def test_a_finished_result_is_kept(answer, rng):
    """A tool that had finished before the kill is remembered, and does not run again."""
    holds(rng, "kill_keeps_result")


@points(3)
def test_open_calls_are_closed(answer, rng):
    """A call that the kill left open gets one result, which says that it was interrupted."""
    holds(rng, "kill_keeps_history_valid", "interruption_is_told")


@points(1)
def test_earlier_stages_still_hold(answer, rng):
    """Now that it survives a kill, the agent keeps the rules of exercises 31 to 35."""
    holds(rng, "kill_keeps_question")
    keeps_stages(rng, 6)
