"""`nanocore incident`: a fresh case to diagnose, for practice or for each student of a class."""

from pathlib import Path
from typing import Annotated

import typer

from nanocore.cli.console import say, show, tell
from nanocore.errors import NanocoreError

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
    hidden: Annotated[
        Path | None, typer.Option(metavar="DIR", help="With --class: use its faults.py.")
    ] = None,
    download: Annotated[
        Path | None,
        typer.Option(
            metavar="ZIP", help="With --class: pack the cases to answer these, in Canvas."
        ),
    ] = None,
) -> None:
    """Write a case to diagnose: a complaint, the evidence, and one hidden fault. Or work on one."""
    from nanocore.workbook.course.incidents import Incident

    actions = [turn is not None, run, check, hint, explain]
    if sum(actions) + (bool(roster) or seed is not None or level is not None) > 1:
        raise NanocoreError("Do one thing at a time: write a case, or work on it in one way.")
    if roster:
        return _write_class(folder, roster, seed, level, hidden, download)
    if hidden or download:
        raise NanocoreError("--hidden and --download are for a class. Add --class.")
    case = Incident(folder) if any(actions) else Incident.make(folder, seed, level)
    if turn is not None:
        show(case.turn(turn))
    elif run:
        show(case.run().view())
    elif check:
        show(verdict := case.check())
        if verdict.is_right:
            print("To see the code behind it, use --explain.")
        raise typer.Exit(not verdict.is_right)
    elif hint or explain:
        show(case.hint() if hint else case.explain())
    else:
        show(case.messages())
        readme, page = case.folder / "README.md", case.folder / "evidence.html"
        say(f"Read {readme}, and open {page}.")
    return None


def _write_class(
    folder: Path,
    roster: Path,
    seed: int | None,
    level: int | None,
    hidden: Path | None,
    download: Path | None,
) -> None:
    from nanocore.workbook.course.incidents.classes import CASES, KEY, case_folder, write_class
    from nanocore.workbook.course.workbook import OWN_FAULTS, Workbook
    from nanocore.workbook.grading.lms.class_list import read_class_list, recipients
    from nanocore.workbook.grading.lms.feedback import pack_folders
    from nanocore.workbook.grading.sandbox.confinement import keep_private

    if hidden:
        keep_private(Workbook.find().root, hidden)
    pupils, reachable = read_class_list(roster), recipients(roster, download)
    new = write_class(folder, pupils, seed, level, hidden and hidden / OWN_FAULTS)
    if seed is not None and abs(seed) < GUESSABLE:
        advice = "For real marks, leave --seed out, and a long one is drawn."
        tell(f"nanocore: warning: a student could guess this seed. {advice}")
    kept = f", and kept {len(pupils) - len(new)}" if len(new) < len(pupils) else ""
    say(f"Wrote {len(new)} cases{kept}. Give each student theirs, from {folder / CASES}.")
    if reachable:
        cases = {pupil.id: case_folder(folder, pupil.id) for pupil in pupils}
        packed = {each: cases.pop(each.id) for each in reachable if each.id in cases}
        pack_folders(packed, folder / "handout.zip")
        say(f"Upload {folder / 'handout.zip'} as feedback: it has {len(packed)} cases.")
        for case in cases.values():
            say(f"  It cannot reach one student. Send {case} yourself.")
    say(f"Keep {folder / KEY} secret, and name it to `nanocore grade` as --incident.")
