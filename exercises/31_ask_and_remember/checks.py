from nanocore.workbook.course.kit import points
from nanocore.workbook.course.track import holds


@points(2)
def test_it_answers(answer, rng):
    """The model's text is the reply."""
    holds(rng, "answers")


@points(3)
def test_it_remembers(answer, rng):
    """A request has the earlier exchanges of its session."""
    holds(rng, "history")


@points(2)
def test_sessions_are_kept_apart(answer, rng):
    """Nothing of one session is sent for another, however alike their keys are."""
    holds(rng, "separate_sessions", "history")


@points(2)
def test_any_key_will_do(answer, rng):
    """A key may have slashes and dots in it, or be very long."""
    holds(rng, "any_key")
