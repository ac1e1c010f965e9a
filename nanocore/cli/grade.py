"""The instructor's commands."""

import sys
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nanocore.cli.console import say, tell
from nanocore.errors import NanocoreError

if TYPE_CHECKING:
    from nanocore.workbook.grading.options import Options
    from nanocore.workbook.grading.plan import Plan
    from nanocore.workbook.grading.reports.outcome import Outcome

app = typer.Typer()

SHOWN = 20  # Lines of one kind. The class page has them all.

Only = Annotated[str | None, typer.Option(metavar="01-03,05", help="Grade only these exercises.")]
Seed = Annotated[int | None, typer.Option(help="Draws the situations. By default, a secret one.")]
Points = Annotated[
    Path | None, typer.Option(metavar="FILE", help="TOML with lines such as `01 = 10`.")
]
Hidden = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Your own checks, in NN_name.py files.")
]
Reveal = Annotated[
    bool | None, typer.Option("--reveal/--no-reveal", help="Show students the hidden checks.")
]
Void = Annotated[
    list[str] | None, typer.Option(metavar="01:CHECK", help="A check that counts for nobody.")
]


@app.command()
def grade(
    context: typer.Context,
    submissions: Annotated[
        Path | None,
        typer.Argument(
            help="A folder or zip for each student, or an LMS's download. They join those who "
            "were graded before. Without it, only those are graded again."
        ),
    ] = None,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="One assignment's options and results.")
    ] = Path("grades"),
    only: Only = None,
    seed: Seed = None,
    points: Points = None,
    hidden: Hidden = None,
    reveal: Reveal = None,
    void: Void = None,
    written: Annotated[
        list[str] | None, typer.Option(metavar="NAME=POINTS", help="An answer to mark by hand.")
    ] = None,
    incident: Annotated[
        Path | None, typer.Option(metavar="KEY", help="What `incident --class` wrote for you.")
    ] = None,
    conversation: Annotated[
        float | None, typer.Option(metavar="POINTS", help="Write questions to ask each student.")
    ] = None,
    adjust: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A sheet: student, exercise, points, comment."),
    ] = None,
    gradebook: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A Canvas or Moodle export to fill in.")
    ] = None,
    column: Annotated[str | None, typer.Option(help="The gradebook's column to fill.")] = None,
    match: Annotated[
        list[str] | None,
        typer.Option(metavar="STUDENT=ID+ID", help="The gradebook's rows for a submission."),
    ] = None,
    drop: Annotated[
        list[str] | None, typer.Option(metavar="STUDENT", help="A submission to leave out.")
    ] = None,
    scale: Annotated[
        bool | None, typer.Option(help="Scale the upload to what the column is out of.")
    ] = None,
    whose: Annotated[
        str | None, typer.Option("--as", metavar="ID", help="The work is this one student's.")
    ] = None,
    use: Annotated[
        list[str] | None, typer.Option(metavar="STUDENT=N", help="The version that counts.")
    ] = None,
    confirm: Annotated[
        list[str] | None,
        typer.Option(metavar="STUDENT=N", help="Let a held mark stand for that version."),
    ] = None,
    same_assignment: Annotated[
        bool, typer.Option("--same-assignment", help="Its exercises or column change on purpose.")
    ] = False,
    jobs: Annotated[int | None, typer.Option(min=1, help="Cores to use. By default, all.")] = None,
    dask: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Grade on this Dask cluster.")
    ] = None,
) -> None:
    """Grade a class. Run it again to resume or to regrade: --out keeps the options."""
    from rich.console import Console
    from rich.progress import track

    from nanocore.workbook.course.workbook import Workbook
    from nanocore.workbook.grading import grader
    from nanocore.workbook.grading.plan import Plan
    from nanocore.workbook.grading.sandbox.pools import dask_workers, local_workers

    once = whose, [*map(_version, use or ())], [*map(_version, confirm or ())], same_assignment
    plan = Plan(Workbook.find(), submissions, out, _options(context), *once)
    with dask_workers(dask) if dask else local_workers(jobs) as workers:
        for gap in workers.gaps:
            tell(f"Warning: here a submission can {gap}.")
        if workers.gaps and sys.stdin.isatty():
            typer.confirm("Grade anyway?", abort=True, err=True)
        console = Console(stderr=True)
        bar = partial(track, description="Grading", console=console, transient=True)
        try:
            outcome = grader.run(plan, workers, bar if console.is_terminal else iter)
        except KeyboardInterrupt:
            tell("Stopping. Run the same command again to resume.")
            raise
    _summarise(plan, outcome)


def _options(context: typer.Context) -> "Options":
    """Those flags that were given, of the ones that a folder keeps."""
    from nanocore.workbook.grading.options import Options

    flags = {name: value for name, value in context.params.items() if value not in (None, "", ())}
    if "only" in flags:
        flags["only"] = [flags["only"]]
    for name, parse in ("written", _written), ("match", _match):
        if name in flags:
            flags[name] = dict(map(parse, flags[name]))
    return Options.of({k: flags[k] for k in Options.model_fields if k in flags}, "The option")


def _written(text: str) -> tuple[str, float]:
    name, _, points = text.partition("=")
    try:
        return name.strip(), float(points)
    except ValueError:
        raise NanocoreError(f"--written needs a name and points, as in essay=10: {text}") from None


def _match(text: str) -> tuple[str, list[str]]:
    student, _, rows = text.rpartition("=")
    if not student:
        raise NanocoreError(f"--match needs a student and ids, as in redteam=101+102: {text}")
    return student.strip(), [row.strip() for row in rows.split("+")]


def _version(text: str) -> tuple[str, int]:
    student, _, number = text.rpartition("=")
    return (student.strip(), int(number)) if student and number.isdecimal() else (text, 0)


def _summarise(plan: "Plan", outcome: "Outcome") -> None:
    rows, out = outcome.grades, plan.out
    counts = Counter(row.status for row in rows).most_common()
    say(f"Students: {len(rows)} ({', '.join(f'{count} {status}' for status, count in counts)}).")
    if kept := [key for key, was in plan.saved if was and key not in plan.given.model_fields_set]:
        say(f"Options kept from before: {', '.join(kept)}.")
    _list("Notes:", outcome.notes)
    changes = outcome.changes.items()
    _list("Marks that changed:", [f"{s.label}: {', '.join(map(str, own))}" for s, own in changes])
    flagged = outcome.flagged
    _list("Needs a look:", [f"{r.student.label} ({r.status}): {r.concerns[0]}" for r in flagged])
    # What has a command is shown whole: a mark waits for each.
    to_settle = sum("\n" in note for note in outcome.upload_notes)
    _list("Before you upload:", outcome.upload_notes, SHOWN + to_settle)
    say(f"The seed is {outcome.seed}. Runs of the checks that were needed: {outcome.runs}.")
    say(f"Open {out / 'index.html'}. The marks are in {out / 'grades.csv'}.")
    if plan.gradebook:
        say(f"The gradebook to upload is {out / 'upload.csv'}.")
    if (out / "feedback.zip").exists():
        say(f"The feedback to upload is {out / 'feedback.zip'}.")


def _list(title: str, lines: Sequence[str], most: int = SHOWN) -> None:
    more = [f"... and {len(lines) - most} more, on the class page"] if lines[most:] else []
    if lines:
        say("\n  ".join([title, *lines[:most], *more]))


@app.command()
def gradescope(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="The zip to write.")] = Path("autograder.zip"),
    only: Only = None,
    seed: Seed = None,
    points: Points = None,
    hidden: Hidden = None,
    reveal: Reveal = None,
    void: Void = None,
) -> None:
    """Build an autograder to upload to Gradescope."""
    from nanocore.workbook.course.workbook import Workbook
    from nanocore.workbook.grading.lms.gradescope import build

    say(build(Workbook.find(), _options(context), file))
