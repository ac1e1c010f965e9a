"""An instructor's own faults. They stay in one file beside the hidden checks."""

import runpy
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from nanocore.errors import NanocoreError
from nanocore.workbook.course.incidents.faults import FAULTS, Fault


def read_faults(path: Path | None) -> dict[str, Fault]:
    """Those that a class's cases are drawn from: the file's list `FAULTS`, or else nanocore's."""
    if path is None:
        return dict(FAULTS)
    try:
        listed = runpy.run_path(str(path)).get("FAULTS")
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        place = f"{path}, line {lines[-1]}" if lines else path
        raise NanocoreError(f"{place}: {type(error).__name__}: {error}") from None
    if not (isinstance(listed, list) and listed and all(isinstance(f, Fault) for f in listed)):
        raise NanocoreError(f"{path} needs a list `FAULTS`, with a `Fault` for each.")
    faults: dict[str, Fault] = {}
    for fault in listed:
        name = fault.part.__name__
        if (FAULTS | faults).get(name, fault) != fault:
            raise NanocoreError(f"{path}: another fault is called {name}. Rename the class.")
        faults[name] = fault
    return faults


@contextmanager
def known(faults: Mapping[str, Fault]) -> Iterator[None]:
    """Within the block, these can be played and marked by name, as nanocore's own can."""
    added = faults.keys() - FAULTS.keys()
    FAULTS.update(faults)
    try:
        yield
    finally:
        for name in added:
            del FAULTS[name]
