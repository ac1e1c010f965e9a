"""`check("01")` and `hint("01")` for a notebook cell."""

import html
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from nanocore.errors import NanocoreError
from nanocore.security.terminal import printable
from nanocore.workbook.browser import IN_BROWSER
from nanocore.workbook.course.checking.job import Job
from nanocore.workbook.course.checking.results import Result
from nanocore.workbook.course.checking.tally import skipped
from nanocore.workbook.course.exercise import Exercise
from nanocore.workbook.course.learning.check_report import Line, Report, Tone
from nanocore.workbook.course.learning.learner import reveal_hint
from nanocore.workbook.course.learning.progress import check_one
from nanocore.workbook.course.workbook import NoSuchExercise, Workbook

# An untrusted notebook keeps only inline styles. These read on both a light and a dark page.
_STYLES: dict[Tone, str] = {
    "plain": "",
    "strong": "font-weight:600",
    "faint": "opacity:0.7",
    "good": "color:#1f9447;font-weight:600",
    "bad": "color:#e5484d;font-weight:600",
    "command": "background:rgba(128,128,128,0.18)",
}
_BOX = "white-space:pre-wrap;line-height:1.45;padding:8px 12px;border-left:4px solid"
_EDGES = {"passed": "#1f9447", "failed": "#e5484d", "todo": "#888888"}


@dataclass(frozen=True)
class Shown:
    """Lines that show themselves as the last value of a cell."""

    lines: list[Line]
    result: Result | None = None  # Of a check.

    def __repr__(self) -> str:
        return printable("\n".join("".join(text for _, text in line) for line in self.lines))

    def _repr_html_(self) -> str:
        body = "\n".join("".join(_span(*part) for part in line) for line in self.lines)
        return f'<pre style="{_BOX} {_EDGES[_status(self.result)]}">{body}</pre>'


def _status(result: Result | None) -> str:
    if not (result and result.is_verdict):
        return "todo"
    return "todo" if result.first_failed and result.first_failed.is_unwritten else result.status


def _span(tone: Tone, text: str) -> str:
    return f'<span style="{_STYLES[tone]}">{html.escape(printable(text))}</span>'


def check(exercise: str | int, *, answers: str | Path | None = None, seed: int = 0) -> Shown:
    """Check an exercise as `nanocore check` does. `answers` is its `--from`."""
    book = Workbook.find()
    try:
        chosen = book.exercise(str(exercise))
    except NoSuchExercise as error:  # A lesson may be out before all of its exercises are.
        adds = "reloading the page" if IN_BROWSER else "`nanocore update`"
        return Shown([[("plain", f"{error}\nIf it is handed out later, {adds} adds it.")]])
    folder = Path(answers) if answers else None
    result = (check_one if IN_BROWSER else _in_a_process)(book, chosen, folder, seed=seed)
    report = Report(book, folder=folder, notebook=True)
    return Shown([*report.notes(), *report.exercise(result)], result)


def _in_a_process(book: Workbook, exercise: Exercise, answers: Path | None, seed: int) -> Result:
    """There, nothing that earlier cells did has a say."""
    path = book.answer_file(exercise, answers)
    if path.is_file() and exercise.is_untouched(source := path.read_bytes()):
        return skipped(Job(exercise, source, seed, path=path))  # So "Run All" waits for none.
    command = [sys.executable, "-P", "-m", "nanocore", "check", exercise.id]
    command += ["--json", f"--seed={seed}", *([f"--from={answers}"] if answers else [])]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8")
    if not done.stdout:
        raise NanocoreError(done.stderr.strip().removeprefix("nanocore: "))
    return Result.from_json(json.loads(done.stdout)["exercises"][0])


def hint(exercise: str | int) -> Shown:
    """Show the hints seen so far and one more, as `nanocore hint` does."""
    book = Workbook.find()
    chosen = book.exercise(str(exercise))
    return Shown(list(Report(book, notebook=True).hints(chosen, reveal_hint(book, chosen))))
