"""Notices an answer that changes the checks, the kit, the runtime or pytest.

The answer shares their process, so this catches patching. It is not a sandbox.
"""

import sys
from collections.abc import Callable, Iterator, Mapping
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

from nanocore.workbook.course import kit
from nanocore.workbook.course.kit.answer_file import CheckFailed

_SEALED = (
    *("nanocore.", "builtins.", "pytest.", "pluggy._callers.", "pluggy._hooks."),
    *(f"_pytest.{name}." for name in ("fixtures", "nodes", "python", "reports", "runner")),
    *(f"_pytest.{name}." for name in ("main", "outcomes", "raises")),
)
_CODE = {FunctionType, BuiltinFunctionType, classmethod, staticmethod, property}


def seal(own: set[str]) -> Callable[[], str | None]:
    """Note every function as it is now. The result says what has changed since, if anything.

    `own` names the exercise's modules. The result is a closure so that it has no name by which
    it could be patched itself.
    """
    noted = [
        (label, names, key, value, value.__code__ if type(value) is FunctionType else None)
        for name in list(sys.modules)
        if f"{name}.".startswith(_SEALED) or name.partition(".")[0] in own
        if isinstance(module := sys.modules[name], ModuleType)
        for label, names in _namespaces(module)
        for key, value in names.items()
        if type(value) in _CODE
        or isinstance(value, (type, ModuleType))
        or (name == "pytest" and callable(value))  # pytest.fail is an object.
    ]
    canaries: list[Callable[[], None]] = [
        lambda: kit.expect([{"canary": 1}], [{"canary": 2}], "the canary"),
        lambda: kit.expect(object(), 1, "the canary"),
        lambda: kit.require(False, "the canary"),
    ]

    def changed() -> str | None:
        for label, names, key, value, code in noted:
            if names.get(key) is not value or (code and names[key].__code__ is not code):
                return f"{label}.{key}"
        for canary in canaries:
            try:
                canary()
            except CheckFailed:
                continue
            return "the checks so that they cannot fail"
        return None

    return changed


def _namespaces(module: ModuleType) -> Iterator[tuple[str, Mapping[str, Any]]]:
    yield module.__name__, vars(module)
    for value in list(vars(module).values()):
        if isinstance(value, type) and value.__module__ == module.__name__ != "builtins":
            yield f"{module.__name__}.{value.__name__}", vars(value)
