"""A learner's copy of the workbook."""

import re
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

from nanocore.errors import NanocoreError
from nanocore.workbook.course.authoring.manifest import Manifest, gist
from nanocore.workbook.course.authoring.wheel import build_wheel, stamped
from nanocore.workbook.course.exercise import Exercise
from nanocore.workbook.course.workbook import REFERENCE, Workbook

LITTER = {"__pycache__", ".ipynb_checkpoints", ".DS_Store"}
INSTRUCTORS_PAGES = ("authoring", "grading", "instructors", "releasing", "syllabus")
_LINK_TO_THOSE = re.compile(
    rf"\[([^\]]+)\]\((?:{'|'.join(INSTRUCTORS_PAGES)})\.md(?:#[\w-]*)?\)".encode()
)

_README = """\
# Your nanocore workbook

Work through the notebooks in `lessons/` in order. Each ends with its exercises. In an exercise's
folder, `README.md` has the task, and names the one file to edit.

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
| `nanocore update` | Brings in new and corrected files, once you have installed a newer wheel |

With make, these are `make lab`, `make check`, `make check EX=01` and so on.
"""

_MAKEFILE = """\
NANOCORE ?= nanocore

.PHONY: check watch hint reset solution submit lab update

check watch hint:
\t@$(NANOCORE) $@ $(EX) $(ARGS)

reset solution:
\t@$(NANOCORE) $@ $(or $(EX),$(error Name the exercise, as in: make $@ EX=01)) $(ARGS)

submit lab update:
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
/*.whl
"""


def original() -> Path:
    """The workbook that came with nanocore: inside a wheel, or around a checkout."""
    package = Path(__file__).resolve().parents[2]
    return package / "template" if (package / "template").is_dir() else package.parents[1]


@dataclass(frozen=True)
class Handout:
    files: dict[str, bytes]  # By their paths from the workbook's root.
    version: str  # Of the nanocore that goes with them.

    @classmethod
    def of(cls, book: Workbook, only: str | None = None, solutions: str | None = None) -> "Handout":
        """The manual, untouched exercises and lessons. Both options are lists, as "01-03,05"."""
        chosen, written = _chosen(book, only)
        lessons = {exercise.lesson for exercise in chosen}
        held_back = {each.file for each in book.exercises} - {each.file for each in chosen}

        def is_released(path: Path) -> bool:
            top, name, *deeper = parts = path.relative_to(book.root).parts
            if not LITTER.isdisjoint(parts) or (top == "docs" and path.stem in INSTRUCTORS_PAGES):
                return False
            if top == "exercises":
                is_chosen = any(name == each.id for each in chosen) or not deeper
                near = (each.file for each in book.exercises if each.file.parent == path.parent)
                return is_chosen and not any(
                    _is_version_of(path, file, file in held_back) for file in near
                )
            if top == "lessons" and only:
                owners = _lessons_of(path, book.root / "lessons")
                return not owners or not lessons.isdisjoint(owners)
            return top != "written" or not only or path.stem in written

        files = {
            path.relative_to(book.root).as_posix(): path.read_bytes()
            for folder in ("lessons", "exercises", "written", "docs")
            for path in sorted((book.root / folder).rglob("*"))
            if path.is_file() and is_released(path)
        }
        for name in (name for name in files if name.startswith("docs/") and name.endswith(".md")):
            files[name] = _LINK_TO_THOSE.sub(rb"\1", files[name])
        for exercise in book.listed((solutions or "").replace(",", " ").split()):
            if exercise not in chosen:
                raise NanocoreError(f"To release the solution to {exercise.id}, add it to --only.")
            files[f"exercises/{exercise.id}/{REFERENCE}"] = book.solution(exercise).read_bytes()
        files |= {exercise.relative_file: exercise.scaffold() for exercise in chosen}
        extras = {"README.md": _README, "Makefile": _MAKEFILE, ".gitignore": _GITIGNORE}
        files |= {name: text.encode() for name, text in extras.items()}
        made_by = Manifest.read(book.root).nanocore
        return cls(files, version("nanocore") if made_by == "0" else made_by)

    def manifest(self) -> Manifest:
        return Manifest(self.version, {name: gist(name, each) for name, each in self.files.items()})


def _chosen(book: Workbook, only: str | None) -> tuple[set[Exercise], set[str]]:
    """The exercises in a list, with the stages that they go on from, and the written questions."""
    if only is None:
        return set(book.exercises), set()
    names = set(only.replace(",", " ").split())
    written = names & {path.stem for path in book.root.glob("written/*")}
    if not (chosen := book.listed(sorted(names - written))):
        raise NanocoreError("--only needs at least one exercise, as in `--only 01-03,05`.")
    return chosen.union(*map(book.earlier_stages, chosen)), written


def _lessons_of(path: Path, folder: Path) -> set[str]:
    """The numbers of the lessons that a file is for: it begins with one, or they name it."""
    name = path.relative_to(folder).as_posix()
    return set(re.findall(r"(?:^|/)(\d+)", name)) or {
        lesson.name.partition("_")[0]
        for lesson in folder.glob("[0-9]*_*.ipynb")
        if name.encode() in lesson.read_bytes()
    }


def _is_version_of(path: Path, answer: Path, with_scaffold: bool) -> bool:
    """An instructor may have solved the exercise in place, and an editor may have kept copies."""
    if path.name.startswith(f".{answer.stem}.scaffold"):
        return with_scaffold
    return bool(re.fullmatch(rf"[.#]*{re.escape(answer.stem)}\b.*\.py.*", path.name, re.IGNORECASE))


def write_copy(
    target: Path,
    source: Path,
    only: str | None = None,
    *,
    wheel: bool = False,
    solutions: str | None = None,
) -> Path | None:
    """Write a handout, unless that would replace a file. Returns the wheel, if one is wanted."""
    book = Workbook.find(source)
    handout, name = Handout.of(book, only, solutions), None
    files = dict(handout.files)
    if wheel:
        handout = replace(handout, version=stamped(version("nanocore")))
        name, content = build_wheel(handout.version, handout.files)
        files[name] = content
    if taken := sorted(each for each in files if (target / each).exists()):
        raise NanocoreError(
            f"{target / taken[0]} already exists, so nothing was written. Choose a new folder, "
            "or run `nanocore update` in that one."
        )
    for each, content in files.items():
        (target / each).parent.mkdir(parents=True, exist_ok=True)
        (target / each).write_bytes(content)
    handout.manifest().write(target)
    if (book.root / "solutions").is_dir():  # An author's workbook, whose scaffolds may change.
        for exercise in _chosen(book, only)[0]:
            exercise.note_scaffold()
    return target / name if name else None
