"""Loads a user's own rules and properties from a Python file."""

import runpy
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from nanocore.audit.drivers.command import AuditError
from nanocore.audit.properties import PROPERTIES
from nanocore.audit.properties.property import CannotJudge, Property, Violation
from nanocore.audit.properties.run import Run
from nanocore.audit.rules import RULES
from nanocore.audit.rules.builder import CaseBuilder
from nanocore.audit.rules.rule import Expectation, Rule
from nanocore.audit.rules.trial import Unmet


def load_rules(path: Path) -> tuple[dict[str, Rule], dict[str, Property]]:
    """A mistake in the file is an AuditError, now or when it is met. It is never a verdict."""
    sys.path.append(str(path.resolve().parent))  # As Python does for a script.
    with _blaming(path):
        found = runpy.run_path(str(path)).values()
    ours: list[Rule | Property] = [*RULES.values(), *PROPERTIES.values()]
    theirs = [each for each in found if isinstance(each, Rule | Property) and each not in ours]
    if not theirs:
        raise AuditError(f"{path} has no function with @rule or @always.")
    if taken := {each.id for each in theirs} & {each.id for each in ours}:
        raise AuditError(f"{path}: the name {min(taken)} is taken. Choose another.")
    rules = {each.id: _guarded_rule(each, path) for each in theirs if isinstance(each, Rule)}
    return rules, {each.id: _guarded(each, path) for each in theirs if isinstance(each, Property)}


def _guarded_rule(rule: Rule, path: Path) -> Rule:
    @_blaming(path)
    def write(case: CaseBuilder) -> Expectation | None:
        expectation = rule.write(case)
        if not case.steps:
            raise ValueError(f"{rule.id} sends no message. Use case.ask().")
        return expectation and _blaming(path)(expectation)

    for name in (each for each in rule.about if isinstance(each, str)):
        if name.partition(".")[0] not in PROPERTIES:
            raise AuditError(f"{path}: {rule.id} is about '{name}', which is no built-in property.")
    about = [_guarded(each, path) if isinstance(each, Property) else each for each in rule.about]
    (guarded := replace(rule, write=write, about=about)).case()  # Fail now, before any agent runs.
    return guarded


def _guarded(each: Property, path: Path) -> Property:
    def check(run: Run) -> Iterator[Violation]:
        with _blaming(path):
            for found in each.check(run):
                run.number_of(found.moment)  # It must be a moment of this run.
                yield found

    return replace(each, check=check)


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except (CannotJudge, Unmet):
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {each.lineno}" for each in frames if each.filename == str(path)]
        raise AuditError(f"{path}{''.join(lines[-1:])}: {type(error).__name__}: {error}") from None
