"""Files that a learner has added to an exercise. Grading lacks them, so a check must too."""

import re
import sys
from importlib.machinery import SOURCE_SUFFIXES, FileFinder, ModuleSpec, SourceFileLoader
from pathlib import Path
from types import ModuleType

from nanocore.workbook.course.exercise import Exercise


def strays(exercise: Exercise, *more_checks: Path) -> set[str]:
    """The modules in the exercise's folder that none of the exercise's own files leads to."""
    folder = exercise.folder
    known = [exercise.checks_file, exercise.scaffold_file, *more_checks]
    known += [folder / "README.md", folder / "exercise.toml"]
    unknown = {
        path.stem: path
        for path in folder.iterdir()
        if (path.suffix == ".py" or path.is_dir()) and path.stem.isidentifier()
        if path not in (exercise.file, *known) and path.name != "__pycache__"
    }
    while unknown and known:
        path = known.pop()
        known += path.glob("*.py") if path.is_dir() else []
        text = path.read_bytes() if path.is_file() else b""
        known += [unknown.pop(name) for name in list(unknown) if _is_named(name, text)]
    return set(unknown)


def _is_named(module: str, text: bytes) -> bool:
    use = rf"""(from|import|import .*,) {module}\b|\b{module}\.py|["']{module}["']"""
    return bool(re.search(use.encode(), text))


def import_from(folder: Path, *, but: set[str]) -> None:
    """Let a folder's modules be imported by plain name, but for some."""

    class Finder(FileFinder):
        def find_spec(self, fullname: str, target: ModuleType | None = None) -> ModuleSpec | None:
            return None if fullname in but else super().find_spec(fullname, target)

    sys.path.insert(0, str(folder))
    sys.path_importer_cache[str(folder)] = Finder(str(folder), (SourceFileLoader, SOURCE_SUFFIXES))
