"""What the learner reads after a check, as lines that a terminal or a notebook can colour."""

import os
import shlex
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from nanocore.workbook.browser import IN_BROWSER
from nanocore.workbook.course.checking.results import CheckResult, Failure, Result
from nanocore.workbook.course.exercise import Exercise
from nanocore.workbook.course.workbook import Workbook

Tone = Literal["plain", "strong", "faint", "good", "bad", "command"]
Line = list[tuple[Tone, str]]

WIDTH = 88
_MARKS: dict[str, tuple[Tone, str]] = {
    "passed": ("good", "pass"),
    "failed": ("bad", "FAIL"),
    "todo": ("faint", "todo"),
    "not_run": ("faint", "  - "),
    "broken": ("strong", "  ? "),
    "unavailable": ("faint", "skip"),
}


def under_make() -> bool:
    return "MAKELEVEL" in os.environ


@dataclass(frozen=True)
class Report:
    book: Workbook
    make: bool = False  # Whether to advise make targets.
    folder: Path | None = None  # The `--from` that a replay has to repeat.
    hidden: Path | None = None  # And the `--hidden`.
    notebook: bool = False

    def command(self, verb: str, exercise: Exercise | None = None, options: str = "") -> str:
        for option, path in (("--hidden", self.hidden), ("--from", self.folder)):
            if verb == "check" and path:
                options = f"{option} {shlex.quote(path.as_posix())} {options}".strip()
        number = exercise.number if exercise else ""
        words = ["!nanocore" if IN_BROWSER else "nanocore", verb, number, options]
        if self.make:
            words = ["make", verb, number and f"EX={number}", options and f'ARGS="{options}"']
        return " ".join(filter(None, words))

    def exercise(self, result: Result, *, partial: bool = False) -> Iterator[Line]:
        """Each check, the first failure in full, and the next step."""
        exercise = self.book.exercise(result.id)
        yield [("strong", f"Exercise {exercise.number}: {result.title}")]
        yield []
        for check in result.checks:
            is_todo = check.is_unwritten or result.ending == "skipped"
            is_todo |= result.status == "todo" and check.status == "failed"
            name = f"{check.name} (hidden)" if check.hidden else check.name
            yield _row("todo" if is_todo else check.status, check, name)
            if check.status == "unavailable" and check.failure:
                yield [("faint", f"{'':15}{check.failure.message} Grading runs it.")]
        yield []
        if result.is_verdict:
            tone: Tone = "good" if result.status == "passed" else "strong"
            note = " Checks marked - did not run." if _has_unrun(result) else ""
            yield [(tone, f"{result.points} of {result.max_points} points."), ("faint", note)]
            yield []
        if result.status == "todo" and result.is_verdict:
            yield from self._start(exercise)
        elif result.status != "passed":
            yield from self._failure(exercise, result)
        elif partial:
            yield _field("Next", self.command("check", exercise), "command")
        else:
            yield from self._what_follows(exercise)

    def _what_follows(self, exercise: Exercise) -> Iterator[Line]:
        for stage in self.book.later_stages(exercise)[:1]:
            after = f"after lesson {stage.lesson}, in the same file"
            yield _field("Next stage", f"Exercise {stage.number}: {stage.title} ({after})")
        yield [*_field("Next", self.command("check"), "command"), ("plain", " shows what is left.")]

    def stages(self, results: Sequence[Result]) -> Iterator[Line]:
        """A line for each stage that has passed, and the last in full."""
        for result in results[:-1]:
            yield _summary(result)
        if results[:-1]:
            yield []
        yield from self.exercise(results[-1])

    def course(self, results: Sequence[Result], current: Result | None) -> Iterator[Line]:
        """A line for each exercise up to the next to begin, and then the current one."""
        begun = [index for index, result in enumerate(results) if result.status != "todo"]
        shown = results[: max(begun, default=-1) + 4]
        yield from map(_summary, shown)
        if len(shown) < len(results):
            yield [("faint", f"  ... and {len(results) - len(shown)} more to do")]
        passed = sum(result.status == "passed" for result in results)
        points, most = sum(r.points for r in results), sum(r.max_points for r in results)
        yield []
        yield [
            ("strong", f"{passed} of {len(results)} exercises passed, {points} of {most} points.")
        ]
        is_short = len(results) < len(self.book.exercises)
        if is_short or (not begun and any(each.short_route for each in self.book.exercises)):
            note = "This is the short route. For all exercises" if is_short else "For a short route"
            switch = self.command("check", options=f"--route {'full' if is_short else 'short'}")
            yield [("faint", f"{note}: "), ("command", switch)]
        yield []
        if current is None:
            yield [("good", f"Every exercise {'on the route ' if is_short else ''}passes.")]
            return
        exercise = self.book.exercise(current.id)
        label = "Next is" if current.status == "todo" else "You are on"
        yield [("strong", f"{label} exercise {exercise.number}: {exercise.title}")]
        yield []
        if current.status == "todo":
            yield from self._start(exercise)
        else:
            yield from self._failure(exercise, current)

    def _start(self, exercise: Exercise) -> Iterator[Line]:
        if lesson := self.book.lesson(exercise):
            yield _field("Lesson", lesson)
        yield _field(
            "Read", f"exercises/{exercise.id}/README.md (about {exercise.minutes} minutes)"
        )
        earlier = self.book.earlier_stages(exercise)
        state = f"go on from exercise {earlier[-1].number}" if earlier else "not written yet"
        yield _field("Edit", f"{exercise.relative_file} ({state})")
        yield _field("Check", self.command("check", exercise), "command")

    def _failure(self, exercise: Exercise, result: Result) -> Iterator[Line]:
        check = result.first_failed
        if check is None or check.failure is None:
            return
        failure = check.failure
        if not result.is_verdict:
            yield from self._no_verdict(exercise, result, failure)
            return
        if failure.unwritten:
            yield [("strong", check.name), ("faint", ", not begun")]
            yield from _block("Rule", check.rule)
            yield from _block("So far", failure.message)
            yield from self._place(result, failure)
            yield []
            yield _field("Read", f"exercises/{exercise.id}/README.md")
            yield self._hint(exercise)
            return
        about_a_rule = result.ending not in ("unloadable", "tampered")
        if about_a_rule:
            case = f", case {failure.case} of {failure.cases}" if failure.cases > 1 else ""
            yield [("bad", check.name), ("faint", case)]
            yield from _block("Rule", check.rule)
            yield from _block("Situation", failure.situation)
        yield from _block("Problem", failure.message, "strong")
        yield from _block("Why", failure.why)
        if failure.drawing:
            yield []
            for line in failure.drawing.splitlines():
                yield [("plain", f"  {line}")]
            yield []
        yield from self._place(result, failure)
        yield from _block("Printed", failure.printed, "faint", wrap=False)
        yield []
        if about_a_rule:
            replay = _replay(check, failure, result.seed)
            yield _field("Replay", self.command("check", exercise, replay), "command")
            yield _field("Debug", self.command("check", exercise, f"{replay} --pdb"), "command")
            yield self._hint(exercise)
        else:
            yield _field("Then", self.command("check", exercise), "command")

    def _no_verdict(self, exercise: Exercise, result: Result, failure: Failure) -> Iterator[Line]:
        if result.ending == "broken":
            yield [("strong", "The checker failed. That says nothing about your answer.")]
            advice = "Show this to your instructor, or to whoever gave you the workbook."
        else:
            yield [("strong", "The checks were cut short, so there is no verdict.")]
            advice = "The machine may have been asleep, busy or short of memory."
        yield from _block("Problem", f"{failure.message}\n{advice}")
        yield []
        yield _field("Again", self.command("check", exercise), "command")

    def _hint(self, exercise: Exercise) -> Line:
        in_a_cell = f', or hint("{exercise.number}") in a cell' if self.notebook else ""
        return [*_field("Hint", self.command("hint", exercise), "command"), ("plain", in_a_cell)]

    def hints(self, exercise: Exercise, seen: Sequence[str]) -> Iterator[Line]:
        yield [("strong", f"Exercise {exercise.number}: {exercise.title}")]
        for number, text in enumerate(seen, 1):
            yield []
            yield [("faint", f"Hint {number} of {len(exercise.hints)}")]
            yield [("plain", text)]
        if len(seen) < len(exercise.hints):
            again = "run this cell again" if self.notebook else self.command("hint", exercise)
            yield []
            yield [("plain", "For another: "), ("plain" if self.notebook else "command", again)]

    def notes(self) -> Iterator[Line]:
        for copy in self.book.copies:
            yield [("faint", f"exercises/{copy.name} looks like a copy, and is passed over.")]

    def _place(self, result: Result, failure: Failure) -> Iterator[Line]:
        path = Path(result.file)
        if path.is_relative_to(self.book.root):
            path = path.relative_to(self.book.root)
        yield _field("Your code", path.as_posix() + (f":{failure.line}" if failure.line else ""))
        if failure.code:
            yield _field("", f"  {failure.code}", "faint")


def _has_unrun(result: Result) -> bool:
    return result.ending != "skipped" and any(c.status == "not_run" for c in result.checks)


def _replay(check: CheckResult, failure: Failure, seed: int) -> str:
    return f"--only {check.name} --case {failure.case} --seed {seed}"


def _summary(result: Result) -> Line:
    title = f"{result.id.partition('_')[0]} {result.title}"
    if not result.is_verdict:
        return _row("broken", result, title)
    is_todo = result.first_failed and result.first_failed.is_unwritten
    return _row("todo" if is_todo else result.status, result, title)


def _row(status: str, marked: Result | CheckResult, name: str) -> Line:
    points = f" {marked.points:>3}/{marked.max_points:<3} "
    return [("plain", "  "), _MARKS[status], ("faint", points), ("plain", name)]


def _field(label: str, text: str, tone: Tone = "plain") -> Line:
    return [("faint", f"  {label:<11}"), (tone, text)]


def _block(label: str, text: str, tone: Tone = "plain", *, wrap: bool = True) -> Iterator[Line]:
    """Prose is wrapped. An indented line is data, and is left as it is."""
    for line in text.splitlines():
        is_prose = wrap and line and not line.startswith(" ")
        parts = textwrap.wrap(line, WIDTH - 13, break_on_hyphens=False, break_long_words=False)
        for part in parts if is_prose else [line]:
            yield _field(label, part, tone if is_prose or not wrap else "plain")
            label = ""
