"""Which rules each stage adds. A stage keeps those of the stages before it."""

from collections.abc import Iterator
from contextlib import contextmanager
from random import Random

from nanocore.workbook.course.kit.answer_file import CheckFailed, Unwritten
from nanocore.workbook.course.track.judging import holds

# A rule is left out if another here asks more, as `after_limit` does of `endless_calls`.
STAGES = (
    "answers history separate_sessions any_key",
    "tool_round parallel_calls errors_are_results after_limit",
    "summary_stands summaries_add_up nothing_fits stable_prefix",
    "cut_stream cut_arguments rate_limit hopeless_request retry_runs_no_tool tries_again gives_up"
    " key_stays_secret",
    "two_at_once takes_turns",
    "kill_keeps_question interruption_is_told kill_keeps_result",
)
FIRST_TO_STREAM = 4


@contextmanager
def new_part() -> Iterator[None]:
    """A stage gives no points for the stages before it, until what this block tries works."""
    try:
        yield
    except (CheckFailed, Exception):
        raise Unwritten("This check starts once the new part of this stage works.") from None


def keeps_stages(rng: Random, up_to: int) -> None:
    """Fail the check unless the agent holds every rule of the stages before this one."""
    holds(rng, *" ".join(STAGES[: up_to - 1]).split(), streaming=up_to >= FIRST_TO_STREAM)
