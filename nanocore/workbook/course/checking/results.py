"""What checking gives back. It is plain data, and survives JSON and pickle."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

Ending = Literal[
    "finished",  # Every check ran.
    "skipped",  # There was no attempt to run.
    "unloadable",  # The answer could not be decoded, compiled or imported.
    "limit",  # It ran out of time or memory.
    "crashed",  # It ended the process.
    "tampered",  # It changed the checks or what they rely on, and scores nothing.
    "broken",  # A check, or the harness, is at fault. The same would happen again.
    "interrupted",  # The process was killed or held up from outside. Another try may do.
]


@dataclass(frozen=True)
class Failure:
    message: str
    case: int = 1
    cases: int = 1
    situation: str = ""
    line: int = 0  # In the learner's file; 0 when none is known.
    code: str = ""
    printed: str = ""
    why: str = ""  # The reason for what was expected.
    drawing: str = ""  # Such as a timeline. It needs a fixed-width font, and no wrapping.
    unwritten: bool = False  # The part that was checked is not begun.


@dataclass(frozen=True)
class CheckResult:
    name: str
    rule: str
    status: Literal["passed", "failed", "not_run", "broken", "unavailable"]
    points: int
    max_points: int
    hidden: bool = False  # It came from an extra file, so none of it belongs in feedback.
    failure: Failure | None = None

    @property
    def is_unwritten(self) -> bool:
        return bool(self.failure and self.failure.unwritten)


@dataclass(frozen=True)
class Result:
    id: str
    title: str
    status: Literal["todo", "failed", "passed"]
    ending: Ending
    seed: int
    file: str
    checks: tuple[CheckResult, ...]

    @property
    def points(self) -> int:
        return sum(check.points for check in self.checks)

    @property
    def max_points(self) -> int:
        return sum(check.max_points for check in self.checks)

    @property
    def is_verdict(self) -> bool:
        """False if the harness failed. No mark may rest on the points then."""
        return self.ending not in ("broken", "interrupted")

    @property
    def first_failed(self) -> CheckResult | None:
        """What to look at first: a broken check, then a failure, then what is not begun."""
        failed = [check for check in self.checks if check.failure and check.status != "unavailable"]
        return min(failed, key=lambda c: (c.status != "broken", c.is_unwritten), default=None)

    def to_json(self) -> dict[str, Any]:
        marks = {"points": self.points, "max_points": self.max_points}
        return {"id": self.id, "status": self.status} | marks | asdict(self)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Result":
        checks = tuple(
            CheckResult(**check | {"failure": check["failure"] and Failure(**check["failure"])})
            for check in data["checks"]
        )
        keys = ("id", "title", "status", "ending", "seed", "file")
        return cls(**{key: data[key] for key in keys}, checks=checks)
