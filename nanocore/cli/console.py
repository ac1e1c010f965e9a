"""Draws a view on standard output. Rich is slow to load, so only a command that draws pays."""

import sys


def show(*views: object, soft_wrap: bool = False) -> None:
    from rich.console import Console

    # Rich would squeeze a file or a pipe into 80 columns.
    Console(width=None if sys.stdout.isatty() else 160).print(*views, soft_wrap=soft_wrap)
