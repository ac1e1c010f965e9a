"""The options that the commands which run an agent share."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_WORKSPACE = Path("~/.nanocore/workspace")

Workspace = Annotated[
    Path, typer.Option("--workspace", metavar="DIR", help="Holds sessions, logs and tools' files.")
]
Config = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="A config that names a provider.")
]
Logs = Annotated[bool, typer.Option("--logs/--no-logs", help="Tell on stderr what happens.")]
Record = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Add all that happens to this record.")
]
