"""A huge result would be sent again with every later request, so it goes to a file instead."""

import hashlib
from contextlib import suppress
from pathlib import Path

from nanocore.atomic import write_whole

FOLDER = "tool-results"
PREVIEW_CHARS = 1_200


def shorten(content: str, limit: int, workspace: Path | None) -> str:
    """Return the content if it fits, or else its beginning and where to find the rest."""
    if len(content) <= limit:
        return content
    preview = content[: min(PREVIEW_CHARS, limit // 2)]
    if workspace is not None:
        with suppress(OSError):  # The tool has acted, so it must get a result even on a full disk.
            path = _put_away(content, workspace)
            return f"{preview}\n[Cut off. All {len(content)} characters are in {path}.]"
    return f"{preview}\n[Cut off. The whole result has {len(content)} characters.]"


def _put_away(content: str, workspace: Path) -> str:
    data = content.encode("utf-8", "replace")
    # Named by content: a call id is the model's text, and may be no safe file name.
    path = f"{FOLDER}/{hashlib.sha256(data).hexdigest()[:16]}.txt"
    (workspace / FOLDER).mkdir(exist_ok=True)
    write_whole(workspace / path, data)
    return path
