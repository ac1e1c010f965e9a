"""Brings a newer handout into a learner's workbook. It deletes nothing, and loses no edit."""

import difflib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from packaging.version import InvalidVersion, Version

from nanocore.atomic import write_whole
from nanocore.errors import NanocoreError
from nanocore.workbook.course.authoring.handout import Handout
from nanocore.workbook.course.authoring.manifest import Manifest, gist
from nanocore.workbook.course.exercise import Exercise
from nanocore.workbook.course.workbook import REFERENCE, Workbook


@dataclass(frozen=True)
class Change:
    verb: str  # "added", "corrected" or "kept".
    name: str
    note: str = ""


def update(book: Workbook, handout: Handout) -> Iterator[Change]:
    """Make each change, and then yield it. An update that is cut short can be run again."""
    given = Manifest.read(book.root)
    _refuse_older(handout.version, given.nanocore)
    answers = {exercise.relative_file: exercise for exercise in book.exercises}
    # Answers go first, while their old scaffolds are there. An exercise is found by its TOML.
    for name in sorted(handout.files, key=lambda n: (n not in answers, n.endswith(".toml"), n)):
        path, content = book.root / name, handout.files[name]
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            write_whole(path, content)
            number = path.parent.name.partition("_")[0]
            note = f"A solution. `nanocore solution {number} --take` puts it in your file."
            yield Change("added", name, note if path.name == REFERENCE else "")
        elif (mine := gist(name, path.read_bytes())) == (new := gist(name, content)):
            continue
        elif name in answers:
            yield from _answer(answers[name], content)
        elif mine == given.files.get(name):
            write_whole(path, content)
            yield Change("corrected", name)
        elif new != given.files.get(name):
            yield _edited(book.root, name, content)
    Manifest(handout.version, given.files | handout.manifest().files).write(book.root)


def _refuse_older(offered: str, held: str) -> None:
    try:
        new, old = Version(offered), Version(held)
    except InvalidVersion as error:
        raise NanocoreError(f"A .handout.json is damaged. {error}") from None
    # A version without a stamp may be the checkout that the stamped one was made from.
    if new < (old if new.is_postrelease else Version(old.base_version)):
        raise NanocoreError(
            f"Your workbook is from nanocore {held}, and this is the older {offered}, so nothing "
            "was changed. First install the wheel that came with the latest handout."
        )


def _answer(exercise: Exercise, scaffold: bytes) -> Iterator[Change]:
    name = exercise.relative_file
    if exercise.is_untouched(exercise.file.read_bytes()):
        write_whole(exercise.file, scaffold)
        yield Change("corrected", name)
        return
    old, new = (
        t.decode("utf-8-sig", "replace").splitlines() for t in (exercise.scaffold(), scaffold)
    )
    if lines := list(difflib.unified_diff(old, new, n=1, lineterm=""))[2:]:
        note = "It has your work in it. What you began with has been corrected like this:"
        yield Change("kept", name, "\n".join([note, *lines]))


def _edited(root: Path, name: str, content: bytes) -> Change:
    """Both sides have changed the file, or nothing says what it was."""
    path = root / name
    if name.startswith("written/"):  # It is an answer, and has to keep its name.
        beside = _keep(path.with_stem(f"{path.stem}.corrected"), content)
        return Change("kept", name, f"The corrected question is in {beside.name}.")
    is_lesson = name.endswith(".ipynb")  # JupyterLab does not show a folder with a dot.
    place = path.with_stem(f"{path.stem}.yours") if is_lesson else root / ".nanocore/backups" / name
    kept = _keep(place, path.read_bytes())
    write_whole(path, content)
    return Change("corrected", name, f"Yours is now {kept.relative_to(root).as_posix()}.")


def _keep(wanted: Path, content: bytes) -> Path:
    """Write a file under this name, or with a number if another has it."""
    numbered = (wanted.with_stem(f"{wanted.stem}.{number}") for number in itertools.count(2))
    names = itertools.chain([wanted], numbered)
    path = next(name for name in names if not name.exists() or name.read_bytes() == content)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, content)
    return path
