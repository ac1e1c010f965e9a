"""The commands that the grader advises, written so that they can be pasted."""

import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Advice:
    out: Path

    def run(self, *words: str) -> str:
        """A command for this folder, on a line of its own."""
        join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
        return "\n    " + join(["nanocore", "grade", "--out", str(self.out), *words])
