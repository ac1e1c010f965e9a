"""Writes a learner's copy of the workbook."""

from pathlib import Path

from nanocore.errors import NanocoreError
from nanocore.workbook.course.workbook import Workbook

LITTER = {"__pycache__", ".ipynb_checkpoints", ".DS_Store"}

_README = """\
# Your nanocore workbook

Work through the notebooks in `lessons/` in order. Each ends with its exercises. In an exercise's
folder, read `README.md` and edit the one file that is named after the folder.

Run every command from this folder, with the environment that has nanocore active. For one in
`.venv`, that takes `source .venv/bin/activate`, or `.venv\\Scripts\\activate` on Windows.

| Command | Does |
|---|---|
| `nanocore lab` | Opens the lessons in JupyterLab (it needs nanocore's `lab` extra) |
| `nanocore check` | Shows your progress and what to do next |
| `nanocore check 01` | Checks one exercise |
| `nanocore watch` | Checks an exercise whenever you save it |
| `nanocore hint 01` | Gives the next of three hints |
| `nanocore reset 01` | Starts an exercise again, and keeps a backup |
| `nanocore submit` | Makes the zip to hand in |

With make, these are `make lab`, `make check`, `make check EX=01` and so on.
"""

_MAKEFILE = """\
NANOCORE ?= nanocore

.PHONY: check watch hint reset solution submit lab

check watch hint:
\t@$(NANOCORE) $@ $(EX) $(ARGS)

reset solution:
\t@$(NANOCORE) $@ $(or $(EX),$(error Name the exercise, as in: make $@ EX=01)) $(ARGS)

submit lab:
\t@$(NANOCORE) $@ $(ARGS)
"""

_GITIGNORE = """\
.ipynb_checkpoints/
.nanocore/
.venv/
__pycache__/
/config.json
/demo/
/submission.zip
"""


def original() -> Path:
    """The workbook that came with nanocore: inside a wheel, or around a checkout."""
    package = Path(__file__).resolve().parents[2]
    return package / "template" if (package / "template").is_dir() else package.parents[1]


def write_copy(target: Path, source: Path) -> None:
    """Copy the lessons, the manual and untouched exercises, unless that would replace a file."""
    book = Workbook.find(source)
    files = {
        path.relative_to(source).as_posix(): path.read_bytes()
        for folder in ("lessons", "exercises", "docs")
        for path in (source / folder).rglob("*")
        if path.is_file() and LITTER.isdisjoint(path.relative_to(source).parts)
        if not any(path.is_relative_to(copy) for copy in book.copies)
    }
    files |= {each.relative_file: each.scaffold() for each in book.exercises}
    extras = {"README.md": _README, "Makefile": _MAKEFILE, ".gitignore": _GITIGNORE}
    files |= {name: text.encode() for name, text in extras.items()}
    if taken := sorted(name for name in files if (target / name).exists()):
        raise NanocoreError(
            f"{target / taken[0]} already exists, so nothing was written. Choose a new folder."
        )
    for name, content in files.items():
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (target / name).write_bytes(content)
