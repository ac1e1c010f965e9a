"""The base of every error that is worded for the person at the keyboard."""

from importlib.util import find_spec


class NanocoreError(Exception):
    """Something the user can put right. The command line prints the message and nothing else."""


def require_extra(extra: str, needed_by: str, *packages: str) -> None:
    """Say what to install if a package is missing. It imports nothing, so it takes no time."""
    if missing := " ".join(name for name in packages if find_spec(name) is None):
        raise NanocoreError(f"{needed_by} needs the extra '{extra}'. Run: pip install {missing}")
