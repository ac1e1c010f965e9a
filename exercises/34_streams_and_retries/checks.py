from nanocore.workbook.course.kit import points
from nanocore.workbook.course.track import holds, keeps_stages


@points(2)
def test_replies_are_streamed(answer, rng):
    """Every request is streamed, and its pieces are joined into text and calls."""
    holds(rng, "answers", "parallel_calls", streaming=True)


@points(2)
def test_half_a_reply_is_no_reply(answer, rng):
    """A reply that broke off is not given as whole, and a call that was cut off does not run."""
    holds(rng, "cut_stream", "cut_arguments", streaming=True)


@points(3)
def test_a_hiccup_is_tried_again(answer, rng):
    """A passing failure is tried again, after a wait, a few times, and runs no tool twice."""
    holds(rng, "tries_again", "rate_limit", "gives_up", "retry_runs_no_tool", streaming=True)


@points(1)
def test_a_hopeless_request_is_not_repeated(answer, rng):
    """A 400 or a 401 fails the turn at once."""
    holds(rng, "hopeless_request", streaming=True)


@points(2)
def test_the_key_stays_secret(answer, rng):
    """A key that the provider quotes is in no reply, failure or file."""
    holds(rng, "key_stays_secret", streaming=True)


@points(1)
def test_earlier_stages_still_hold(answer, rng):
    """With streams and retries, the agent keeps the rules of exercises 31 to 33."""
    keeps_stages(rng, 4)
