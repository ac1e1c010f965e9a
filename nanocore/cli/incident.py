"""`nanocore incident`: a fresh case to diagnose, for practice or for each student of a class."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from nanocore.cli.console import show
from nanocore.errors import NanocoreError
from nanocore.security.terminal import printable

app = typer.Typer()

GUESSABLE = 10**12  # A smaller seed could be found by trying them all.


@app.command()
def incident(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder, or a case.")],
    seed: Annotated[int | None, typer.Option(help="Draws the case. By default, any.")] = None,
    level: Annotated[
        int | None, typer.Option(min=1, max=3, help="1 after lesson 06, 2 after 08, 3 after 12.")
    ] = None,
    turn: Annotated[int | None, typer.Option(metavar="N", help="Show one turn.")] = None,
    run: Annotated[bool, typer.Option("--run", help="Run your scenario, and show it.")] = False,
    check: Annotated[bool, typer.Option("--check", help="Judge your answer.")] = False,
    hint: Annotated[bool, typer.Option("--hint", help="Show one more hint.")] = False,
    explain: Annotated[bool, typer.Option("--explain", help="Show the answer and why.")] = False,
    roster: Annotated[
        Path | None,
        typer.Option("--class", metavar="FILE", help="A case for each id in a list or gradebook."),
    ] = None,
) -> None:
    """Write a case to diagnose: a complaint, the evidence, and one hidden fault. Or work on one."""
    from nanocore.workbook.course.incidents import Incident
    from nanocore.workbook.lab import draw

    actions = [turn is not None, run, check, hint, explain]
    if sum(actions) + (bool(roster) or seed is not None or level is not None) > 1:
        raise NanocoreError("Do one thing at a time: write a case, or work on it in one way.")
    if roster:
        return _write_class(folder, roster, seed, level)
    case = Incident(folder) if any(actions) else Incident.make(folder, seed, level)
    if turn is not None:
        show(case.turn(turn))
    elif run:
        record = case.run()
        whose = "On a sound runtime" if case.is_graded else "On this case's runtime"
        show(draw.stack(draw.timeline(record, title=whose), draw.requests(record)))
    elif check:
        show(verdict := case.check())
        if verdict.is_right:
            print("To see the code behind it, use --explain.")
        raise typer.Exit(not verdict.is_right)
    elif hint or explain:
        show(case.hint() if hint else case.explain())
    else:
        show(case.messages())
        print(printable(f"Read {folder / 'README.md'}, and open {folder / 'evidence.html'}."))
    return None


def _write_class(folder: Path, roster: Path, seed: int | None, level: int | None) -> None:
    from nanocore.workbook.course.incidents.classes import CASES, KEY, write_class
    from nanocore.workbook.grading.lms.class_list import read_class_list

    pupils = read_class_list(roster)
    new = write_class(folder, pupils, seed, level)
    if seed is not None and abs(seed) < GUESSABLE:
        advice = "For real marks, leave --seed out, and a long one is drawn."
        print(f"nanocore: warning: a student could guess this seed. {advice}", file=sys.stderr)
    kept = f", and kept {len(pupils) - len(new)}" if len(new) < len(pupils) else ""
    print(
        printable(f"Wrote {len(new)} cases{kept}. Give each student theirs, from {folder / CASES}.")
    )
    print(printable(f"Keep {folder / KEY} secret, and name it to `nanocore grade` as --incident."))
