"""A request to check one answer."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from nanocore.errors import NanocoreError
from nanocore.workbook.course.exercise import Check, Exercise, read_checks


@dataclass(frozen=True)
class Limits:
    """The first two count work and waiting, not the clock, so a busy machine fails nobody."""

    cpu_seconds: float = 4  # For one case.
    idle_seconds: float = 4  # For one stretch of sleeping or waiting.
    wall_seconds: float = 120  # For the whole exercise.
    memory_mb: int = 512  # On top of what the process began with. Linux only.
    file_mb: int = 64  # For any one file written. Not on Windows.
    printed_bytes: int = 2000  # Kept from one case.


@dataclass(frozen=True)
class Job:
    """An exercise and the bytes of an answer to it.

    `extra_checks` are further files like `checks.py`. They run last, and are marked hidden.
    With `hidden_only` they run alone.
    `confine` is called in the child with its scratch folder: after the checks are imported, and
    before any other thread or any of the answer. It must be picklable where there is no fork.
    """

    exercise: Exercise
    source: bytes
    seed: int = 0
    extra_checks: tuple[Path, ...] = ()
    limits: Limits = Limits()
    confine: Callable[[Path], None] | None = None
    path: Path | None = None  # Where the answer came from, for messages and debuggers.
    only: str | None = None
    case: int | None = None
    hidden_only: bool = False

    @property
    def filename(self) -> str:
        return str(self.path or self.exercise.file)

    @cached_property
    def checks(self) -> tuple[Check, ...]:
        """The checks to run, in order."""
        visible = () if self.hidden_only else (self.exercise.checks_file,)
        checks = read_checks(*visible, *self.extra_checks)
        if not checks:
            raise NanocoreError(f"{(*visible, *self.extra_checks)[-1]} has no checks.")
        if self.only is None:
            return checks
        if chosen := tuple(c for c in checks if c.name in (self.only, f"test_{self.only}")):
            return chosen
        known = ", ".join(check.name for check in checks)
        raise NanocoreError(f"{self.exercise.id} has no check {self.only!r}. It has: {known}.")
