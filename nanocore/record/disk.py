"""An agent's files, as they were at one moment."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from nanocore.jsonl import load_line
from nanocore.messages import Json


@dataclass(frozen=True)
class Disk:
    files: dict[str, bytes] = field(default_factory=dict)  # By path in the workspace.
    session_files: dict[str, str] = field(default_factory=dict)  # The path of each session key.

    @classmethod
    def read(cls, workspace: Path, session_files: Mapping[str, Path] | None = None) -> Self:
        def name(path: Path) -> str:
            return path.relative_to(workspace).as_posix()

        paths = sorted(path for path in workspace.rglob("*") if path.is_file())
        files = {name(path): path.read_bytes() for path in paths}
        return cls(files, {key: name(path) for key, path in (session_files or {}).items()})

    def session(self, key: str = "cli:direct") -> list[Json]:
        """The readable records of a session's file."""
        return self.records(self.session_files.get(key, ""))

    def checkpoint(self, key: str = "cli:direct") -> list[Json]:
        """The records of a session's checkpoint; none if there is no checkpoint."""
        return self.records(self.session_files.get(key, "").replace("sessions/", "checkpoints/", 1))

    def records(self, path: str) -> list[Json]:
        records = []
        for line in self.files.get(path, b"").splitlines():
            with suppress(ValueError):
                records.append(load_line(line))
        return records
