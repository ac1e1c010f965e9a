"""The base of every error that is worded for the person at the keyboard."""

from importlib.util import find_spec


class NanocoreError(Exception):
    """Something the user can put right. The command line prints the message and nothing else."""


def require_extra(extra: str, needed_by: str, *packages: str) -> None:
    """Say what to install if a package is missing. It imports nothing, so it takes no time."""
    if missing := " ".join(name for name in packages if find_spec(name) is None):
        raise NanocoreError(f"{needed_by} needs the extra '{extra}'. Run: pip install {missing}")


def require_version(
    found: object, newest: int, path: object, error: type[NanocoreError] = NanocoreError
) -> None:
    """Refuse a stored file unless the version of its format is from 1 to `newest`."""
    if found in range(1, newest + 1):
        return
    if isinstance(found, int) and found > newest:
        raise error(
            f"{path} has format version {found}, from a newer nanocore. This one reads version"
            f" {newest}. Upgrade nanocore to open it."
        )
    raise error(
        f"{path} has {found!r:.40} as its format version. It must be a whole number without"
        f" quotes, such as {newest}."
    )
