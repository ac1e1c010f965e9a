"""One exercise folder, read without running any of its code."""

import ast
import codecs
import functools
import hashlib
import json
import re
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nanocore.atomic import write_whole
from nanocore.errors import NanocoreError, require_version

KINDS = ("trace", "build", "diagnose", "test")
MAX_SOURCE_BYTES = 1_000_000


@dataclass(frozen=True)
class Check:
    """A top-level `test_*` function. Its docstring is the rule that it holds."""

    name: str
    rule: str
    points: int
    file: Path


@dataclass(frozen=True)
class Exercise:
    folder: Path
    title: str
    kind: str
    lesson: str
    minutes: int
    hints: tuple[str, ...]
    shared: str = ""  # The file in `exercises/` that this and other stages grow, if it is a stage.
    short_route: bool = False

    @classmethod
    def load(cls, folder: Path) -> "Exercise":
        path = folder / "exercise.toml"
        about = read_toml(path)
        shape = {"title": str, "kind": str, "lesson": str, "minutes": int, "hints": list}
        for key, wanted in shape.items():
            if not isinstance(about.get(key), wanted):
                raise NanocoreError(f"{path} needs `{key}`, of type {wanted.__name__}.")
        if about["kind"] not in KINDS:
            raise NanocoreError(f"{path}: `kind` is one of {', '.join(KINDS)}.")
        about["hints"] = tuple(str(hint).strip() for hint in about["hints"])
        shared = about.get("answer", "")
        if shared != "" and not re.fullmatch(r"\w+\.py", str(shared)):
            raise NanocoreError(f'{path}: `answer` is the name of a file, such as "my_agent.py".')
        given = {key: about[key] for key in shape}
        short_route = about.get("short_route") is True
        return cls(folder.resolve(), **given, shared=shared, short_route=short_route)

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def number(self) -> str:
        return self.id.partition("_")[0]

    @property
    def name(self) -> str:
        return self.id.partition("_")[2]

    @property
    def file(self) -> Path:
        """The one file that the learner edits."""
        return self.folder.parent / self.shared if self.shared else self.folder / f"{self.name}.py"

    @property
    def relative_file(self) -> str:
        return f"exercises/{self.file.relative_to(self.folder.parent).as_posix()}"

    @property
    def checks_file(self) -> Path:
        return self.folder / "checks.py"

    @property
    def scaffold_file(self) -> Path:
        """It lies beside the learner's file. A folder that travels alone may bring a copy."""
        own = self.folder / ".scaffold.py"
        if self.shared and not own.exists():
            return self.file.with_name(f".{self.file.stem}.scaffold.py")
        return own

    def scaffold(self) -> bytes:
        return self.scaffold_file.read_bytes()

    def is_untouched(self, source: bytes) -> bool:
        """Whether this is the scaffold, or an earlier one that has been corrected since."""
        return fingerprint(source) in (fingerprint(self.scaffold()), *self.noted_scaffolds())

    def noted_scaffolds(self) -> list[str]:
        path = self.scaffold_file.with_suffix(".sha256")
        return path.read_text("utf-8-sig", "replace").split() if path.is_file() else []

    def note_scaffold(self) -> None:
        """Remember the scaffold as it is now, since somebody may be given it."""
        if (now := fingerprint(self.scaffold())) not in (noted := self.noted_scaffolds()):
            write_whole(self.scaffold_file.with_suffix(".sha256"), "\n".join([*noted, now, ""]))


def fingerprint(text: bytes) -> str:
    """The same for a text whatever an editor or git did to its BOM and line endings."""
    lines = text.removeprefix(codecs.BOM_UTF8).rstrip().splitlines()
    return hashlib.sha256(b"\n".join(lines)).hexdigest()


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise NanocoreError(f"{path} is not valid UTF-8 TOML: {error}") from error


def read_stored(path: Path, version: int, advice: str) -> dict[str, Any]:
    """A JSON file that nanocore wrote, with its version checked. `advice` is for a damaged one."""
    try:
        data = json.loads(path.read_bytes())
        require_version(data["version"], version, path)
    except json.JSONDecodeError as error:
        cause = f"{path}, line {error.lineno}: {error.msg}"
        raise NanocoreError(f"{cause}. The file is damaged. {advice}") from None
    except (ValueError, LookupError, TypeError, RecursionError):
        raise NanocoreError(f"{path} is damaged, or is another kind of file. {advice}") from None
    return dict(data)


@functools.lru_cache(16)
def _parse(source: bytes, filename: str) -> ast.Module:
    return ast.parse(source, filename)


def parse(path: Path) -> ast.Module:
    """Parse a file of the instructor's. The tree is shared, so change only a copy."""
    try:
        return _parse(path.read_bytes(), str(path))
    except (SyntaxError, ValueError) as error:
        raise NanocoreError(f"{path} is not valid Python: {error}") from error


def imports(nodes: Iterable[ast.AST]) -> Iterator[str]:
    """The modules that these statements import."""
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module
            if node.module.startswith("nanocore"):  # The name may be a submodule, or be lazy.
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


def read_checks(*files: Path) -> tuple[Check, ...]:
    """List the checks from their source, so that no learner's code has a say in their points."""
    checks: dict[str, Check] = {}
    for file in files:
        for node in parse(file).body:
            if (
                isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
                and node.name[:5] == "test_"
            ):
                if node.name in checks:
                    raise NanocoreError(f"{file}: two checks are named {node.name}.")
                if isinstance(node, ast.AsyncFunctionDef):
                    raise NanocoreError(f"{file}: {node.name} is async; a check is a plain def.")
                rule = " ".join((ast.get_docstring(node) or "").split())
                checks[node.name] = Check(node.name, rule, _points(node), file.resolve())
    return tuple(checks.values())


def _points(function: ast.FunctionDef) -> int:
    for decorator in function.decorator_list:
        match decorator:
            case ast.Call(
                func=ast.Name(id="points") | ast.Attribute(attr="points"),
                args=[ast.Constant(value=int(worth))],
            ):
                return worth
    return 0
