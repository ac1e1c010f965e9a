"""Gathers the commands."""

import typer

from nanocore.cli import (
    agent,
    audit,
    course,
    evidence,
    gateway,
    grade,
    incident,
    lessons,
    log,
    serve,
    session,
)
from nanocore.cli.failures import said_plainly

app = typer.Typer(
    help="A small agent runtime, and the workbook that teaches it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # They print local variables, and one may hold a key.
)
for_learners = (course, incident, lessons)
for commands in (*for_learners, agent, evidence, session, log, gateway, serve, audit, grade):
    app.add_typer(commands.app)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"nanocore {version('nanocore')}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(
        False, "--version", callback=_print_version, help="Show the version."
    ),
) -> None:
    pass


def main() -> None:
    with said_plainly():
        app(prog_name="nanocore")
