"""`nanocore audit`: put any agent through the rules or through random cases, from outside."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from nanocore.cli.console import tell
from nanocore.errors import NanocoreError

app = typer.Typer()

CommandArgument = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="-- COMMAND",
        help="Started for each message, with {message}, {session}, {workspace}, {base_url},"
        " {mcp_url}, {config} and {port} filled in. It prints the reply.",
    ),
]


def _option(metavar: str, help: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, **more)


@app.command("audit", context_settings={"allow_interspersed_args": False})
@dataclass
class Options:
    """Play the model and the tools for any agent, and say what it gets wrong."""

    command: CommandArgument = None
    agent: Annotated[Path | None, _option("FILE", "An `Agent` class, in place of COMMAND.")] = None
    service: Annotated[str | None, _option("COMMAND", "Start this, and send to it.")] = None
    tool: Annotated[list[str] | None, _option("NAME", "Really run this tool of its own.")] = None
    record: Annotated[Path | None, _option("RECORD", "Judge a saved record.", "--from")] = None
    explore: Annotated[int | None, _option("N", "Run N random cases.", min=1)] = None
    case: Annotated[Path | None, _option("FILE", "Run one saved case again.")] = None
    only: Annotated[list[str] | None, _option("RULE,...", "Try just these rules.")] = None
    skip: Annotated[list[str] | None, _option("NAME,...", "Rules, properties or faults.")] = None
    rules: Annotated[Path | None, _option("FILE", "Add your own rules and properties.")] = None
    baseline: Annotated[Path | None, _option("FILE", "Fail only if worse than this JSON.")] = None
    junit: Annotated[Path | None, _option("FILE", "Write the verdicts as JUnit XML.")] = None
    as_json: Annotated[bool, typer.Option("--json", help="Print the verdicts as JSON.")] = False
    html: Annotated[Path | None, _option("FILE", "Write the verdicts as one page.")] = None
    records: Annotated[Path | None, _option("DIR", "Save the records and the cases.")] = None
    seed: Annotated[int | None, _option("N", "Repeat an audit's wording and cases.")] = None
    jobs: Annotated[int | None, _option("N", "Rules or cases at a time.", min=1)] = None
    timeout: Annotated[
        float | None, _option("SECONDS", "How long the program may be silent: 60.", min=1)
    ] = None

    def __post_init__(self) -> None:
        """Typer calls this class as it would a function, so to make one is to run the command."""
        from nanocore.cli.auditing import run

        try:
            raise typer.Exit(run(self))
        except (NanocoreError, OSError) as error:  # A script must not take this for a broken rule.
            tell(f"nanocore: {error}")
            raise typer.Exit(2) from None
