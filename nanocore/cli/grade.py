"""The instructor's commands."""

import contextlib
import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nanocore.security.terminal import printable

if TYPE_CHECKING:
    from nanocore.workbook.grading.reports.writing import Row

app = typer.Typer()

SHOWN = 10  # Lines of one kind. The class page has them all.

Only = Annotated[str | None, typer.Option(metavar="01,02", help="Grade only these exercises.")]
Seed = Annotated[int | None, typer.Option(help="Draws the situations. By default, a secret one.")]
Points = Annotated[
    Path | None, typer.Option(metavar="FILE", help="TOML with lines such as `01 = 10`.")
]
Hidden = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Your own checks, in NN_name.py files.")
]


@app.command()
def grade(
    submissions: Annotated[
        Path, typer.Argument(help="A folder or zip for each student, or an LMS's download.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the results.")] = Path("grades"),
    only: Only = None,
    seed: Seed = None,
    points: Points = None,
    hidden: Hidden = None,
    gradebook: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A Canvas or Moodle export to fill in.")
    ] = None,
    column: Annotated[str | None, typer.Option(help="The gradebook's column to fill.")] = None,
    jobs: Annotated[int | None, typer.Option(min=1, help="Cores to use. By default, all.")] = None,
    dask: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Grade on this Dask cluster.")
    ] = None,
) -> None:
    """Grade a class. Run it again to resume, or to grade what has changed."""
    from rich.console import Console
    from rich.progress import track

    from nanocore.workbook.course.workbook import Workbook
    from nanocore.workbook.grading.intake.students import find_students
    from nanocore.workbook.grading.lms.gradebook import Gradebook
    from nanocore.workbook.grading.marking.assignment import Assignment
    from nanocore.workbook.grading.marking.batch import Batch, dask_workers, local_workers
    from nanocore.workbook.grading.marking.store import Store
    from nanocore.workbook.grading.reports import writing as reports
    from nanocore.workbook.grading.sandbox.confinement import keep_private

    book = Workbook.find()
    keep_private(book.root, submissions, out, hidden, gradebook)
    assignment = Assignment.load(book, only, points, hidden)
    export = Gradebook(gradebook, column) if gradebook else None
    with (
        find_students(submissions, book, out) as students,
        dask_workers(dask) if dask else local_workers(jobs) as workers,
    ):
        _warn(workers.gaps)
        out.mkdir(parents=True, exist_ok=True)
        with contextlib.closing(Store(out / "runs.sqlite")) as store:
            batch = Batch(assignment, store.seed(seed), store, workers)
            console = Console(stderr=True)
            quiet = not console.is_terminal
            bar = track(students, "Grading", console=console, transient=True, disable=quiet)
            try:
                batch.run(bar)
            except KeyboardInterrupt:
                console.print("Stopping. Run the same command again to resume.")
                raise
            summary = reports.write_grades(batch, out)
    upload = out / "upload.csv"
    notes = export.fill(summary.rows, assignment.worth, upload) if export else []
    if upload.exists() and not export:
        notes.append(f"{upload} has the marks of an earlier run. Add --gradebook to renew it.")
    reports.write_class_page(batch, summary, notes, out)
    _summarise(summary.rows, notes)
    _say(f"The seed is {batch.seed}. Runs of the checks that were needed: {batch.runs}.")
    _say(f"Open {out / 'index.html'}. The marks are in {out / 'grades.csv'}.")
    if export:
        _say(f"The gradebook to upload is {upload}.")


def _say(text: str) -> None:
    typer.echo(printable(text))


def _warn(gaps: list[str]) -> None:
    for gap in gaps:
        typer.echo(printable(f"Warning: here a submission can {gap}."), err=True)
    if gaps and sys.stdin.isatty():
        typer.confirm("Grade anyway?", abort=True, err=True)


def _summarise(rows: "list[Row]", notes: list[str]) -> None:
    counts = Counter(row.status for row in rows).most_common()
    _say(f"Students: {len(rows)} ({', '.join(f'{count} {status}' for status, count in counts)}).")
    concerns = [f"{row.label} ({row.status}): {row.concerns[0]}" for row in rows if row.concerns]
    for title, lines in (("Needs a look:", concerns), ("Gradebook:", notes)):
        more = [f"... and {len(lines) - SHOWN} more"] if lines[SHOWN:] else []
        if lines:
            _say("\n  ".join([title, *lines[:SHOWN], *more]))


@app.command()
def gradescope(
    file: Annotated[Path, typer.Argument(help="The zip to write.")] = Path("autograder.zip"),
    only: Only = None,
    seed: Seed = None,
    points: Points = None,
    hidden: Hidden = None,
) -> None:
    """Build an autograder to upload to Gradescope."""
    from nanocore.workbook.course.workbook import Workbook
    from nanocore.workbook.grading.lms.gradescope import build
    from nanocore.workbook.grading.marking.assignment import Assignment
    from nanocore.workbook.grading.marking.marks import figure
    from nanocore.workbook.grading.marking.store import new_seed
    from nanocore.workbook.grading.sandbox.confinement import keep_private

    book = Workbook.find()
    keep_private(book.root, file, hidden)
    assignment = Assignment.load(book, only, points, hidden)
    seed = new_seed() if seed is None else seed
    build(assignment, seed, file)
    _say(f"Wrote {file}, worth {figure(assignment.worth)} points, with the seed {seed}.")
