"""Keeps enough of what a program prints and stores. All of it is searched for the key."""

from contextlib import suppress
from pathlib import Path

from nanocore.record import Disk

KEPT_BYTES = 500_000  # Of the start of a stream or a file, and of its end.
MAX_DISK_BYTES = 200_000_000


def excerpt(data: bytes | bytearray, key: str) -> bytes:
    if len(data) <= 2 * KEPT_BYTES:
        return bytes(data)
    at = data.find(key.encode())
    around_the_key = data[max(at - 200, 0) : at + 200] if at >= 0 else b""
    return b"\n[...]\n".join([data[:KEPT_BYTES], around_the_key, data[-KEPT_BYTES:]])


def read_workspace(workspace: Path, key: str) -> tuple[Disk, list[str]]:
    """Its files, and the names of those that were not read. Links are not followed."""
    files, unread, room = {}, [], MAX_DISK_BYTES
    for path in sorted(workspace.rglob("*")):
        name = path.relative_to(workspace).as_posix()
        with suppress(FileNotFoundError):
            try:
                if path.is_file() and not path.is_symlink():
                    if (size := path.stat().st_size) > room:
                        raise PermissionError
                    files[name], room = excerpt(path.read_bytes(), key), room - size
            except PermissionError:
                unread.append(name)
    return Disk(files), unread
