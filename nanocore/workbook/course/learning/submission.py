"""The zip that a learner hands in."""

import ast
import json
import platform
import sys
import zipfile
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

from nanocore.atomic import replacing
from nanocore.errors import NanocoreError
from nanocore.workbook.course.checking.strays import strays
from nanocore.workbook.course.exercise import Exercise, fingerprint, imports, parse
from nanocore.workbook.course.workbook import Workbook

VERSION = 1


def submit(book: Workbook, target: Path, also: Iterable[Path] = ()) -> list[Exercise]:
    """Zip the learner's files, and return the exercises that they have attempted.

    `also` are further files of the workbook, which keep their place in it.
    """
    if target.exists() and not zipfile.is_zipfile(target):
        raise NanocoreError(f"{target} exists and is not a zip, so it was left alone.")
    answers = {each: each.file.read_bytes() for each in book.exercises if each.file.is_file()}
    files = {exercise.relative_file: source for exercise, source in answers.items()}
    written = filter(Path.is_file, sorted(book.root.glob("written/[!.]*")))
    files |= {p.relative_to(book.root).as_posix(): p.read_bytes() for p in (*written, *also)}
    about = {
        "version": VERSION,
        "nanocore": version("nanocore"),
        "python": platform.python_version(),
        "checks": {exercise.id: checks_digest(exercise) for exercise in answers},
    }
    files["submission.json"] = json.dumps(about, indent=2).encode()
    with replacing(target) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return [exercise for exercise, source in answers.items() if not exercise.is_untouched(source)]


def checks_digest(exercise: Exercise) -> str:
    """Differs between two workbooks if the checks do, or the modules that came with them."""
    others = strays(exercise) | {exercise.file.stem}
    own = [
        p for p in exercise.folder.glob("*.py") if p.stem.isidentifier() and p.stem not in others
    ]
    return fingerprint(" ".join(sorted(fingerprint(p.read_bytes()) for p in own)).encode())[:16]


def left_behind(exercise: Exercise) -> list[str]:
    """The learner's own modules that their answer imports, and that no submission holds."""
    try:
        imported = {name.partition(".")[0] for name in imports(ast.walk(parse(exercise.file)))}
    except NanocoreError:
        return []
    above = (exercise.folder.parent, exercise.folder.parent.parent)
    own = strays(exercise) | {path.stem for folder in above for path in folder.glob("*.py")}
    return sorted(imported & own - sys.stdlib_module_names)
