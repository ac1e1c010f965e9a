"""What a command prints. Rich is slow to load, so only a command that draws pays for it."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from nanocore.errors import NanocoreError
from nanocore.security.terminal import printable


def say(line: str) -> None:
    print(printable(line), flush=True)


def tell(line: str) -> None:
    """A line for the person, which stays out of what a pipe or a file gets."""
    print(printable(line), file=sys.stderr)


def show(*views: object, soft_wrap: bool = False) -> None:
    from rich.console import Console

    # Rich would squeeze a file or a pipe into 80 columns.
    Console(width=None if sys.stdout.isatty() else 160).print(*views, soft_wrap=soft_wrap)


@contextmanager
def said_plainly() -> Iterator[None]:
    """Turn an expected failure of a command into one line."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        yield
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # Whoever was reading, such as `head`, has had enough.
        os._exit(1)
    except (NanocoreError, OSError) as error:
        sys.exit(f"nanocore: {printable(_wording(error))}")


def _wording(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error)
