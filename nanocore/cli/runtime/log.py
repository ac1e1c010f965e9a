"""`nanocore log`: filter, sum, retell or serve a structured log."""

import json
import sys
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from nanocore.cli.console import tell
from nanocore.errors import NanocoreError

if TYPE_CHECKING:
    from nanocore.log import Entry
    from nanocore.workbook.logs import Viewer

app = typer.Typer()

EVENT = "Keep this event: a name, its first parts (nanocore.tool) or a glob (*.failed)."
SCOPE = "Keep what is inside this scope, such as session=cli:direct or turn=209b1e14."
SUM = "Add up this field. Repeat it for more columns."
BY = "Sum for each session, turn, call, or any other scope or field."
TOKEN = "The secret part of the viewer's address. Random unless given."


@app.command()
def log(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Logs, read in this order.")],
    event: Annotated[list[str] | None, Option("--event", "-e", help=EVENT)] = None,
    scope: Annotated[list[str] | None, Option("--scope", "-s", help=SCOPE)] = None,
    fields: Annotated[list[str] | None, Option("--sum", help=SUM)] = None,
    by: Annotated[str | None, Option(help=BY)] = None,
    transcript: Annotated[bool, Option("--transcript", help="Retell what was said.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object a line.")] = False,
    serve: Annotated[bool, Option("--serve", help="Follow the file in a browser.")] = False,
    port: Annotated[int, Option(min=0, max=65535, help="The viewer's port; 0 is any.")] = 0,
    token: Annotated[str | None, Option(envvar="NANOCORE_VIEWER_TOKEN", help=TOKEN)] = None,
    browser: Annotated[bool, Option("--open/--no-open", help="Open the viewer.")] = True,
) -> None:
    """Filter a structured log, sum its fields, rebuild its transcript or watch it live."""
    from nanocore.workbook.logs import LogFile, Viewer, select

    mistakes = {
        "Choose one of --sum, --transcript and --serve.": bool(fields) + transcript + serve > 1,
        "--by needs a field to add up, such as --sum total_tokens.": by and not fields,
        "--transcript picks its own events. Narrow it with --scope.": transcript and event,
        "--serve follows one file, and prints no JSON.": serve and (len(files) > 1 or as_json),
        "--port goes with --serve.": port and not serve,
    }
    for advice, made in mistakes.items():
        if made:
            raise NanocoreError(advice)

    def keep(entries: Iterable["Entry"]) -> Iterable["Entry"]:
        return select(entries, event or (), scope or ())

    if serve:
        _serve(Viewer(files[0], port=port, token=token, keep=keep), browser)
        return
    logs = [LogFile(path) for path in files]
    entries = keep(entry for file in logs for entry in file)
    if not _print(_answer(entries, fields, by, transcript, as_json)):
        wanted = f" with a number in {' or '.join(fields)}" if fields else ""
        tell(f"nanocore: Found no {'message' if transcript else 'entry'}{wanted}.")
    for file in logs:
        if file.damaged:
            skipped = f"{file.damaged} damaged line(s) of {file.path} ({file.first_damage})"
            tell(f"nanocore: Skipped {skipped}.")


def _answer(
    entries: Iterable["Entry"], fields: list[str] | None, by: str | None, retell: bool, raw: bool
) -> Iterable[str]:
    from nanocore.workbook.logs import printing, totals, transcript

    if fields:
        left_out: Counter[str] = Counter()
        sums = totals(entries, *fields, by=by, left_out=left_out)
        for name, count in left_out.items():
            tell(f"nanocore: Left out {count} value(s) of {name} that are not numbers.")
        records, lines = printing.totals_records(sums), printing.totals_table(sums, fields, by)
    elif retell:
        said = transcript(entries)
        records, lines = map(printing.said_record, said), printing.transcript_lines(said)
    else:
        records, lines = map(printing.entry_record, entries), map(printing.entry_line, entries)
    # JSON all in ASCII is harmless in a terminal, and whole through any pipe.
    return map(json.dumps, records) if raw else lines


def _print(lines: Iterable[str]) -> bool:
    """Print the lines, and say whether there were any. A reader such as `head` may leave early."""
    printed = False
    try:
        for line in lines:
            sys.stdout.write(f"{line}\n")
            printed = True
        sys.stdout.flush()
    except BrokenPipeError:
        with suppress(BrokenPipeError):
            sys.stdout.close()  # Or Python would try the pipe again as it exits, and complain.
        raise typer.Exit from None
    return printed


def _serve(viewer: "Viewer", open_browser: bool) -> None:
    import time
    import webbrowser

    with viewer, suppress(KeyboardInterrupt):
        print(viewer.url, flush=True)
        tell("nanocore: Anyone on this computer with that address can read the log. Ctrl+C stops.")
        if open_browser:
            webbrowser.open(viewer.url)
        while True:
            time.sleep(3600)  # Of the ways to wait, this is one that Ctrl+C ends on Windows too.
