"""A file that is replaced is replaced whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a draft to write, which takes the file's place only if the block ends well."""
    if path.exists() and not path.is_file():  # A device or a pipe, such as /dev/stdout.
        yield path
        return
    target = path.resolve()  # A link stays a link.
    draft = target.with_name(f".{os.urandom(6).hex()}.part")
    try:
        if target.exists():
            target.open("ab").close()  # A rename would overwrite even a read-only file.
            draft.touch()
            shutil.copymode(target, draft)
        yield draft
        draft.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):  # Nobody knows the draft's name.
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        if draft.exists():
            draft.unlink()


def write_whole(path: Path, content: str | bytes) -> None:
    """Replace a file. Text is written as UTF-8, with its line ends as they are."""
    with replacing(path) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
