from nanocore.workbook.course.kit import points
from nanocore.workbook.course.track import holds, keeps_stages


@points(2)
def test_no_exchange_is_lost(answer, rng):
    """After two messages that overlapped, a request has both exchanges."""
    holds(rng, "two_at_once")


@points(3)
def test_a_session_takes_turns(answer, rng):
    """A message waits for its session's turn in progress, and for no other session's."""
    holds(rng, "takes_turns")


@points(1)
def test_earlier_stages_still_hold(answer, rng):
    """With its lock, the agent keeps the rules of exercises 31 to 34."""
    holds(rng, "two_at_once")
    keeps_stages(rng, 5)
