"""Keeps a tool's paths inside the workspace."""

from pathlib import Path

# The runtime's own folders. A tool that could reach them could read or rewrite other chats.
RESERVED = ("sessions", "checkpoints", "locks", "logs")


def confine(workspace: Path, path: str) -> Path:
    """Return the real location of `path`, or raise PermissionError if a tool may not go there.

    Links and `..` are resolved first, so what counts is where a path leads, not how it is spelt.
    """
    root = workspace.resolve()
    target = (root / path).resolve()
    if not target.is_relative_to(root):
        raise PermissionError(f"{path} is outside the workspace")
    if target != root and target.relative_to(root).parts[0].casefold() in RESERVED:
        raise PermissionError(f"{path} belongs to the runtime, not to tools")
    return target
