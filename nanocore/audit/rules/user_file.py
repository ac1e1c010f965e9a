"""Loads a user's own rules and properties from a Python file."""

import re
import runpy
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nanocore.audit.properties import PROPERTIES
from nanocore.audit.properties.property import Property
from nanocore.audit.rules import RULES
from nanocore.audit.rules.rule import Rule
from nanocore.errors import NanocoreError


@contextmanager
def with_own_rules(path: Path) -> Iterator[tuple[dict[str, Rule], dict[str, Property]]]:
    """Ours and the file's. A mistake in it is one error, whenever it is met, and no verdict."""
    sys.path.append(str(path.resolve().parent))  # As Python does for a script.
    try:
        yield _load(path)
    except (Exception, SystemExit) as error:
        trace = "".join(traceback.format_exception(error))  # A worker's frames are only text.
        lines = re.findall(rf'"{re.escape(str(path))}"(, line \d+)', trace)
        if isinstance(error, NanocoreError | OSError) and not lines:
            raise
        cause = f"{type(error).__name__}: {error}"
        raise NanocoreError(f"{path}{''.join(lines[-1:])}: {cause}") from None


def _load(path: Path) -> tuple[dict[str, Rule], dict[str, Property]]:
    ours: list[Rule | Property] = [*RULES.values(), *PROPERTIES.values()]
    found = runpy.run_path(str(path)).values()
    theirs = [each for each in found if isinstance(each, Rule | Property) and each not in ours]
    if not theirs:
        raise NanocoreError(f"{path} has no function with @rule or @always.")
    if taken := {each.id for each in theirs} & {each.id for each in ours}:
        raise NanocoreError(f"{path}: the name {min(taken)} is taken. Choose another.")
    rules = {each.id: each for each in theirs if isinstance(each, Rule)}
    for id, rule in rules.items():
        names = {each.partition(".")[0] for each in rule.about if isinstance(each, str)}
        if unknown := names - PROPERTIES.keys():
            raise NanocoreError(f"{path}: {id} is about '{min(unknown)}', which is not built in.")
        if not rule.case().scenario.steps:
            raise NanocoreError(f"{path}: {id} sends no message. Use case.ask().")
    return RULES | rules, PROPERTIES | {p.id: p for p in theirs if isinstance(p, Property)}
