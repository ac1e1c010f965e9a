"""Waits for the learner to save an answer."""

import contextlib
from collections.abc import Iterator, Sequence

from nanocore.workbook.course.checking.process import CAN_FORK, warm
from nanocore.workbook.course.exercise import Exercise


def saves(exercises: Sequence[Exercise], *, poll: bool) -> Iterator[Exercise | None]:
    """Yield None once the watch has begun, and then each exercise whose answer changes.

    Contents are compared, because times miss a second save within the same second.
    """
    import watchfiles

    exercises = list({exercise.file: exercise for exercise in exercises}.values())
    seen = _contents(exercises)
    yield None
    cold = list(exercises[::-1]) if CAN_FORK else []
    for _ in watchfiles.watch(
        *{exercise.file.parent for exercise in exercises},
        step=20,
        recursive=False,
        force_polling=poll or None,
        rust_timeout=200 if poll else 1000,  # Milliseconds. Then it looks, even with no notice.
        yield_on_timeout=True,
    ):
        now = _contents(exercises)
        changed = [exercise for exercise in now if now[exercise] != seen.get(exercise)]
        seen |= now
        yield from changed
        if cold and not changed:  # A quiet moment is the time to import what checks will need.
            warm(cold.pop())


def _contents(exercises: Sequence[Exercise]) -> dict[Exercise, bytes]:
    """In the middle of a save a file may be missing, locked or empty. It is left out."""
    found = {}
    for exercise in exercises:
        with contextlib.suppress(OSError):
            found[exercise] = exercise.file.read_bytes()
    return {exercise: source for exercise, source in found.items() if source}
