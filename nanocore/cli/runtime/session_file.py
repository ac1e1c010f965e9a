"""`nanocore session`: look at what turns have left on disk."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from nanocore.cli.console import say, show

PAGE = 200  # Records. Laying out a table takes about a millisecond for each row.

app = typer.Typer()

FromOption = Annotated[
    int | None,
    typer.Option("--from", metavar="LINE", min=1, help=f"Draw {PAGE} records from here on."),
]


@app.command()
def session(
    file: Annotated[Path, typer.Argument(help="nanocore's or nanobot's.")],
    first_line: FromOption = None,
) -> None:
    """Show a session file, and name any damage or broken pairing. Exits 1 if there is some."""
    from nanocore.record.views.conversation import find_problems, session_file
    from nanocore.session.records import DamagedLine, SessionError, read_records

    records = read_records(file.read_bytes(), file)
    damaged = [record for record in records if isinstance(record, DamagedLine)]
    if len(damaged) == len(records):
        reason = f"line {damaged[0].line} is {damaged[0].reason}" if damaged else "it is empty"
        raise SessionError(f"{file} holds no session record: {reason}.")
    if first_line and first_line > records[-1].line:
        raise SessionError(f"{file} ends at line {records[-1].line}.")
    start = sum(r.line < first_line for r in records) if first_line else max(len(records) - PAGE, 0)
    page, table = slice(start, start + PAGE), session_file(records, file.name)
    show(replace(table, rows=table.rows[page]))
    if len(drawn := records[page]) < len(records):
        print(f"These are lines {drawn[0].line} to {drawn[-1].line}. For others, use --from LINE.")
    problems = find_problems(records)
    for line, problem in problems:
        say(f"line {line} {problem}")
    noun = "problem" if len(problems) == 1 else "problems"
    print(f"{len(records)} records, {len(problems) or 'no'} {noun}")
    raise typer.Exit(bool(problems))
