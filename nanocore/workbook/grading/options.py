"""An assignment's options, which its folder keeps in a file that the instructor may edit."""

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from nanocore.atomic import write_whole
from nanocore.errors import NanocoreError, require_version
from nanocore.workbook.course.exercise import read_toml

FILE = "assignment.toml"
VERSION = 1
INCIDENT, CONVERSATION = "incident", "conversation"  # The ids of those questions.
_PREFACE = "# The options of `nanocore grade` for this folder. Paths start from here.\n"

Points = Annotated[float, Field(ge=0, allow_inf_nan=False, strict=True)]


class Options(BaseModel):
    """Each has the name and the meaning of an option of `nanocore grade`."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    only: list[str] = []
    seed: int | None = None
    points: Path | dict[str, Points] | None = None
    hidden: Path | None = None
    reveal: bool = False
    void: list[str] = []
    written: dict[str, Points] = {}
    incident: Path | None = None
    conversation: Points | None = None
    adjust: Path | None = None
    gradebook: Path | None = None
    column: str | None = None
    match: dict[str, list[str]] = {}
    drop: list[str] = []
    scale: bool = False

    @property
    def by_hand(self) -> dict[str, float]:
        """The points, before any scaling, of what only a person can mark."""
        return self.written | ({CONVERSATION: self.conversation} if self.conversation else {})

    @classmethod
    def of(cls, values: dict[str, Any], source: object) -> "Options":
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            fault = error.errors()[-1]
            raise NanocoreError(f"{source}: `{fault['loc'][0]}`: {fault['msg']}.") from None

    @classmethod
    def read(cls, out: Path, given: "Options") -> "Options":
        """A file that they name must be there, unless another is given in its place."""
        values = read_toml(out / FILE)
        require_version(values.pop("version", VERSION), VERSION, out / FILE)
        saved = cls.of(values, out / FILE)
        paths = {name: Path(os.path.normpath(out.resolve() / to)) for name, to in saved._paths()}
        for name, path in paths.items():
            if name not in given.model_fields_set and not path.exists():
                raise NanocoreError(
                    f"{out / FILE} has {path} for `{name}`, and it is not there. "
                    f"Give --{name}, or take the line out."
                )
        return saved.model_copy(update=paths)

    def updated(self, given: "Options") -> "Options":
        """What is given replaces what was saved, but adds to the options that can be repeated."""
        values = {name: getattr(given, name) for name in given.model_fields_set}
        values |= {"written": self.written | given.written, "match": self.match | given.match}
        values["void"] = list(dict.fromkeys(self.void + given.void))
        values["drop"] = list(dict.fromkeys(self.drop + given.drop))
        return self.model_copy(update=values)

    def save(self, out: Path, saved: "Options") -> str:
        """A file that says the same already is left alone, with the instructor's comments."""
        text = self._to_toml(out.resolve())
        if not (out / FILE).exists() or saved._to_toml(out.resolve()) != text:
            write_whole(out / FILE, _PREFACE + text)
        return text

    def _paths(self) -> Iterator[tuple[str, Path]]:
        return ((name, value) for name, value in self if isinstance(value, Path))

    def _to_toml(self, out: Path) -> str:
        """Paths start from `out`, so that they hold from anywhere, and when a course is moved."""
        values = {"version": VERSION} | self.model_dump(exclude_defaults=True)
        values |= {name: _relative(path.resolve(), out) for name, path in self._paths()}
        return "".join(f"{name} = {_toml(value)}\n" for name, value in values.items())


def command(out: Path, *words: str) -> str:
    """A command to advise for a folder, on a line of its own and ready to be pasted."""
    join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    return "\n    " + join(["nanocore", "grade", "--out", str(out), *words])


def _relative(path: Path, start: Path) -> str:
    return Path(os.path.relpath(path, start) if path.drive == start.drive else path).as_posix()


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_toml(k)} = {_toml(v)}" for k, v in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
