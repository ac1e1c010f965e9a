from nanocore.workbook.course.kit import cases, points
from nanocore.workbook.course.track import holds, keeps_stages


@points(3)
def test_a_long_conversation_goes_on(answer, rng):
    """After a request is refused as too long, a shorter one is sent."""
    holds(rng, "overflow")


@points(4)
@cases(seeded=3)
def test_a_summary_stands_for_what_left(answer, rng):
    """The oldest turns give way to a summary, once, and requests stay valid."""
    holds(rng, "summary_stands", "summaries_add_up", "stable_prefix")


@points(1)
def test_it_knows_when_nothing_fits(answer, rng):
    """A request that can be made no shorter fails the turn."""
    holds(rng, "overflow", "nothing_fits")


@points(1)
def test_earlier_stages_still_hold(answer, rng):
    """With its summaries, the agent keeps the rules of exercises 31 and 32."""
    holds(rng, "overflow")
    keeps_stages(rng, 3)
