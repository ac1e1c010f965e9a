"""Gathers the commands, and turns an expected failure into one line."""

import io
import sys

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
from nanocore.errors import NanocoreError
from nanocore.security.terminal import printable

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
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app(prog_name="nanocore")
    except (NanocoreError, OSError) as error:
        sys.exit(f"nanocore: {printable(_wording(error))}")


def _wording(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error)
