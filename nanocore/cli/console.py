"""What a command prints. Rich is slow to load, so only a command that draws pays for it."""

import sys

from nanocore.security.terminal import printable


def tell(line: str) -> None:
    """A line for the person, which stays out of what a pipe or a file gets."""
    print(printable(line), file=sys.stderr)


def show(*views: object, soft_wrap: bool = False) -> None:
    from rich.console import Console

    # Rich would squeeze a file or a pipe into 80 columns.
    Console(width=None if sys.stdout.isatty() else 160).print(*views, soft_wrap=soft_wrap)
