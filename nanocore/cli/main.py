"""Gathers the commands."""

import typer

from nanocore.cli import audit, grade, serve
from nanocore.cli.console import said_plainly
from nanocore.cli.course import incident, learning, lessons
from nanocore.cli.runtime import agent, gateway, log, session_file, trace

app = typer.Typer(
    help="A small agent runtime, and the workbook that teaches it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # They print local variables, and one may hold a key.
)
_GROUPS = {
    "Learn": "lab check watch hint reset solution incident submit update",
    "Test your own agent": "audit serve trace session log agent gateway",
    "Teach": "init site grade gradescope syllabus verify rerun",
}
_MODULES = [audit, grade, serve, incident, learning, lessons]
_MODULES += [agent, gateway, log, session_file, trace]
_commands = {
    command.name or command.callback.__name__: command
    for module in _MODULES
    for command in module.app.registered_commands
    if command.callback
}
for group, names in _GROUPS.items():
    for name in names.split():
        _commands[name].rich_help_panel = group
        app.registered_commands.append(_commands.pop(name))
assert not _commands, f"in no group: {', '.join(_commands)}"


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
