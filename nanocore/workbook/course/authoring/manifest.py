"""What a learner's workbook was given, so that an update can tell their edits from ours."""

import json
from dataclasses import dataclass
from pathlib import Path

from nanocore.atomic import write_whole
from nanocore.errors import NanocoreError
from nanocore.workbook.course.exercise import fingerprint, read_stored

NAME = ".handout.json"
VERSION = 1


@dataclass(frozen=True)
class Manifest:
    nanocore: str  # The version that made the handout.
    files: dict[str, str]  # Each file's `gist`, by its path.

    @classmethod
    def read(cls, root: Path) -> "Manifest":
        """A workbook from nanocore 1.0 has none, and gets an empty one."""
        if not (path := root / NAME).exists():
            return cls("0", {})
        advice = "Delete it: an update then keeps more backups."
        match read_stored(path, VERSION, advice):
            case {"nanocore": str(nanocore), "files": dict(files)}:
                return cls(nanocore, files)
        raise NanocoreError(f"{path} is damaged. {advice}")

    def write(self, root: Path) -> None:
        stored = {"version": VERSION, "nanocore": self.nanocore, "files": self.files}
        write_whole(root / NAME, json.dumps(stored, indent=1) + "\n")


def gist(name: str, content: bytes) -> str:
    """The same for two files unless one was edited. To run a notebook is not to edit it."""
    if name.endswith(".ipynb"):
        try:
            cells = json.loads(content)["cells"]
            written = [(c["cell_type"], "".join(c["source"]), c.get("attachments")) for c in cells]
            content = json.dumps([cell for cell in written if cell[1]]).encode()
        except (ValueError, LookupError, TypeError, RecursionError):
            pass
    return fingerprint(content)
