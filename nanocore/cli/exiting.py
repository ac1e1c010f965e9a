"""Turns an expected failure of a command into one line."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from nanocore.errors import NanocoreError
from nanocore.security.terminal import printable


@contextmanager
def said_plainly() -> Iterator[None]:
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
