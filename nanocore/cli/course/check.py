"""`nanocore check`, and printing a report.

It is the command that a learner waits for most, so it does without typer, which takes as long to
start as the checks take to run.
"""

import argparse
import json
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from nanocore.errors import NanocoreError
from nanocore.security.terminal import printable

if TYPE_CHECKING:
    from nanocore.workbook.course.learning.check_report import Line, Report

_COLOURS = {
    "plain": "0",
    "strong": "1",
    "faint": "2",
    "good": "1;32",
    "bad": "1;31",
    "command": "36",
}


def show(lines: Iterable["Line"], *, err: bool = False) -> None:
    stream = sys.stderr if err else sys.stdout
    in_colour = stream.isatty() and not os.environ.get("NO_COLOR")
    if in_colour and sys.platform == "win32":
        import colorama  # It comes with pytest.

        colorama.just_fix_windows_console()
    form = "\x1b[{0}m{1}\x1b[0m" if in_colour else "{1}"
    for line in lines:
        parts = (form.format(_COLOURS[tone], printable(text)) for tone, text in line)
        print("".join(parts), file=stream)
    stream.flush()


def open_report(folder: Path | None = None, hidden: Path | None = None) -> "Report":
    from nanocore.workbook.course.learning.check_report import Report, under_make
    from nanocore.workbook.course.workbook import Workbook

    report = Report(Workbook.find(), under_make(), folder, hidden)
    show(report.notes(), err=True)
    return report


def _parse(arguments: list[str]) -> argparse.Namespace:
    about = "Check one exercise, or show your progress and what to do next."
    parser = argparse.ArgumentParser("nanocore check", description=about, allow_abbrev=False)
    add = parser.add_argument
    add("exercise", nargs="?", metavar="EXERCISE", help="A number or a name, such as 01.")
    add("--from", dest="folder", type=Path, metavar="DIR", help="Check the answers in DIR.")
    add("--json", action="store_true", help="Print the results as JSON.")
    add("--strict", action="store_true", help="Fail if any is not begun.")
    add("--route", choices=["short", "full"], help="Follow this route from now on.")
    add("--seed", type=int, default=0, metavar="N", help="Draw other situations.")
    add("--only", metavar="CHECK", help="Run one check.")
    add("--case", type=int, metavar="N", help="Run one case of that check.")
    add("--pdb", action="store_true", help="Step through your code.")
    add("--hidden", type=Path, metavar="DIR", help="Run the hidden checks in DIR too.")
    given = parser.parse_args(arguments)
    if (given.only or given.pdb) and not given.exercise:
        raise NanocoreError("--only and --pdb need an exercise, as in `nanocore check 01 --pdb`.")
    if given.pdb and "JPY_PARENT_PID" in os.environ:  # A kernel's child.
        raise NanocoreError("Nobody can type into `!`. For --pdb, open File > New > Terminal.")
    if given.case is not None and not given.only:
        raise NanocoreError("--case needs --only, to say which check the case belongs to.")
    return given


def run_check(arguments: list[str]) -> int:
    """Returns the exit status."""
    from nanocore.workbook.course.learning.learner import choose_route, on_route
    from nanocore.workbook.course.learning.progress import check_all, check_one, current

    given = _parse(arguments)
    report = open_report(given.folder, given.hidden)
    book, options = report.book, {"seed": given.seed, "hidden": given.hidden}
    if given.route:
        choose_route(book, given.route)
    if given.exercise:
        options |= {"only": given.only, "case": given.case, "pdb": given.pdb}
        results = [check_one(book, book.exercise(given.exercise), given.folder, **options)]
        lines = report.exercise(results[0], partial=bool(given.only))
    else:
        results = check_all(book, given.folder, **options)
        if given.route or not (given.json or given.strict):  # A script gets what it asks for.
            results = on_route(book, results)
        lines = report.course(results, current(results))
    if given.json:
        by_number = sorted(results, key=lambda result: result.id)
        print(json.dumps({"exercises": [each.to_json() for each in by_number]}, indent=2))
    else:
        show(lines)
    if not all(result.is_verdict for result in results):
        return 3
    accepted = ("passed",) if given.exercise or given.strict else ("passed", "todo")
    return 0 if all(result.status in accepted for result in results) else 1
