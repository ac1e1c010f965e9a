from nanocore.workbook.course.kit import points
from nanocore.workbook.course.track import holds, keeps_stages


@points(3)
def test_a_call_is_run_and_answered(answer, rng):
    """A call runs once, its result goes back under its id, and the answer is the reply."""
    holds(rng, "tool_round", "parallel_calls")


@points(3)
def test_a_failure_is_a_result(answer, rng):
    """A tool that fails, is unknown or gets broken JSON gives the model an error to read."""
    holds(rng, "errors_are_results", "failed_tool", "unknown_tool")


@points(2)
def test_the_loop_has_a_limit(answer, rng):
    """A model that never stops calling is stopped, and the conversation goes on."""
    holds(rng, "endless_calls", "after_limit")


@points(1)
def test_earlier_stages_still_hold(answer, rng):
    """With its tool loop, the agent keeps the rules of exercise 31."""
    holds(rng, "tool_round")
    keeps_stages(rng, 2)
